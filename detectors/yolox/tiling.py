"""Merges crops and packs them into mosaics. A mosaic is a row of tiles that is processed in one inference call."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from math import ceil, sqrt
from typing import NamedTuple

from detectors.boxes import Box
from detectors.yolox.onnx_model import align_input_size


@dataclass(frozen=True, slots=True)
class TilingParameters:
    """Parameters of crop merging and packing. Pixels are those of the network input unless stated otherwise.

    Attributes:
        crop_overhead_px: Added to each side length of a crop when its cost is estimated.
        inference_overhead_px: Fixed cost of one inference call, as an equivalent area.
        min_crop_side_px: A crop with a shorter side, in image pixels, is discarded.
        max_tile_area_px: A larger crop is scaled down to this area.
        max_mosaic_area_px: A new mosaic is started when this area would be exceeded.
        gap_px: Padding between adjacent tiles.
        min_shrink_factor: A tile may be shrunk by this factor to fit a smaller aligned input height.
    """

    crop_overhead_px: int = 24
    inference_overhead_px: int = 5000
    min_crop_side_px: int = 4
    max_tile_area_px: int = 448 * 448
    max_mosaic_area_px: int = 512 * 512
    gap_px: int = 8
    min_shrink_factor: float = 0.88


PARAMETERS = TilingParameters()


class Crop(NamedTuple):
    """An image region, and the requested number of input pixels per image pixel."""

    region: Box
    scale: float

    @property
    def cost_px(self) -> float:
        """The estimated inference cost, as an area in input pixels."""
        left, top, right, bottom = self.region
        overhead_px = PARAMETERS.crop_overhead_px
        return ((right - left) * self.scale + overhead_px) * ((bottom - top) * self.scale + overhead_px)


class Tile(NamedTuple):
    """An image region, and its size in a mosaic in input pixels."""

    region: Box
    width: int
    height: int


type Mosaic = list[Tile]


def merge_crops(crops: Iterable[Crop]) -> list[Crop]:
    """Greedily replace two crops with their enclosing crop, at the larger scale, whenever that costs less."""
    costs_by_crop: dict[Crop, float] = {}
    for crop in sorted(crops):
        while (best_merge := _find_best_merge(crop, costs_by_crop)) is not None:
            absorbed_crop, crop = best_merge
            del costs_by_crop[absorbed_crop]
        costs_by_crop[crop] = crop.cost_px
    return list(costs_by_crop)


def pack_mosaics(crops: Iterable[Crop], image_size: tuple[int, int]) -> Iterator[Mosaic]:
    """Yield mosaics that together contain `crops`, tallest tile first. `image_size` is (width, height)."""
    tiles = [
        _create_tile(crop)
        for crop in crops
        if min(crop.region.width, crop.region.height) >= PARAMETERS.min_crop_side_px
    ]
    tiles.sort(key=lambda tile: -tile.height)
    mosaic: Mosaic = []
    for aligned_height, group in groupby(tiles, lambda tile: align_input_size(tile.height)):
        group_tiles = list(group)
        if mosaic:
            unused_area_px = (align_input_size(mosaic[0].height) - aligned_height) * _sum_widths(group_tiles)
            if unused_area_px > PARAMETERS.inference_overhead_px:
                yield _expand_tiles(mosaic, image_size)
                mosaic = []
        for tile in group_tiles:
            if mosaic and mosaic[0].height * (tile.width + _sum_widths(mosaic)) > PARAMETERS.max_mosaic_area_px:
                yield _expand_tiles(mosaic, image_size)
                mosaic = []
            mosaic.append(tile)
    if mosaic:
        yield _expand_tiles(mosaic, image_size)


def _find_best_merge(crop: Crop, costs_by_crop: dict[Crop, float]) -> tuple[Crop, Crop] | None:
    """Return the other crop and the merged crop of the merge that saves most, or None if no merge saves anything."""
    cost_px = crop.cost_px
    best_saving_px = 0.0
    best_merge = None
    for other_crop, other_cost_px in costs_by_crop.items():
        merged_crop = Crop(crop.region.enclosing_box(other_crop.region), max(crop.scale, other_crop.scale))
        saving_px = cost_px + other_cost_px - merged_crop.cost_px
        if saving_px > best_saving_px:
            best_saving_px = saving_px
            best_merge = (other_crop, merged_crop)
    return best_merge


def _sum_widths(tiles: Iterable[Tile]) -> int:
    return sum(tile.width for tile in tiles)


def _create_tile(crop: Crop) -> Tile:
    """Convert `crop` to a tile. A tile that slightly exceeds an aligned input height is shrunk to that height."""
    region = crop.region
    scale = min(crop.scale, sqrt(PARAMETERS.max_tile_area_px / region.area))
    max_height_px = align_input_size(ceil(PARAMETERS.min_shrink_factor * region.height * scale))
    scale = min(scale, max_height_px / region.height)
    return Tile(region, max(1, round(region.width * scale)), max(1, round(region.height * scale)))


def _expand_tiles(mosaic: Mosaic, image_size: tuple[int, int]) -> Mosaic:
    """Enlarge the tiles' regions to fill the aligned input. The network is more accurate with context than padding."""
    image_width, image_height = image_size
    used_width = _sum_widths(mosaic) + PARAMETERS.gap_px * (len(mosaic) - 1)
    extra_width = (align_input_size(used_width) - used_width) // len(mosaic)
    mosaic_height = align_input_size(mosaic[0].height)
    expanded_tiles = []
    for region, width, height in mosaic:
        left, right, new_width = _expand_interval(region.left, region.right, width, width + extra_width, image_width)
        top, bottom, new_height = _expand_interval(region.top, region.bottom, height, mosaic_height, image_height)
        expanded_tiles.append(Tile(Box(left, top, right, bottom), new_width, new_height))
    return expanded_tiles


def _expand_interval(
    start: float, end: float, tile_size_px: int, target_size_px: int, image_size_px: int
) -> tuple[float, float, int]:
    """Enlarge a tile along one axis, at constant scale and within the image.

    Returns:
        The new start and end in image pixels, and the new tile size in input pixels.
    """
    scale = tile_size_px / (end - start)
    length = min(target_size_px / scale, image_size_px)
    new_size_px = round(length * scale)
    new_start = max((start + end - length) / 2, 0)
    if new_start + length >= image_size_px:
        return image_size_px - length, image_size_px, new_size_px
    return new_start, new_start + length, new_size_px
