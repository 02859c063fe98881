"""Image quality checks: lighting changes, noise, frozen video, camera movement and orientation."""
