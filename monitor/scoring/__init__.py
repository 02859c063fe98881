"""Words to scores, explanations, episodes and labels."""
