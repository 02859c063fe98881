"""Merging crops and packing them into mosaics."""

from detectors.boxes import unstack_boxes
from detectors.yolox.tiling import PARAMETERS, Crop, merge_crops, pack_mosaics
from tests.detectors.random_boxes import generate_random_boxes

IMAGE_SIZE = (260, 260)


def test_pack_mosaics_contains_every_crop_at_requested_scale():
    for seed in range(30):
        boxes = unstack_boxes(generate_random_boxes(seed, box_count=seed + 1) + 25)
        crops = [Crop(box.expand_by(3, 3).clip_to(IMAGE_SIZE), 0.5 + index % 3 / 2) for index, box in enumerate(boxes)]
        mosaics = list(pack_mosaics(merge_crops(crops), IMAGE_SIZE))
        tiles = [tile for mosaic in mosaics for tile in mosaic]
        for region, scale in crops:
            containing_tiles = [tile for tile in tiles if region.max_coverage([tile.region]) > 0.999]
            max_tile_scale = max((tile.height + 1) / tile.region.height for tile in containing_tiles)
            assert max_tile_scale >= PARAMETERS.min_shrink_factor * scale
        assert all(tile.region.clip_to(IMAGE_SIZE) == tile.region for tile in tiles)
        for mosaic in mosaics:
            area_px = max(tile.height for tile in mosaic) * sum(tile.width for tile in mosaic)
            assert area_px <= PARAMETERS.max_mosaic_area_px
