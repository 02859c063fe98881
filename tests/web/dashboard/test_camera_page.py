"""A camera's routes, watched causes and threshold in headless Chromium."""

from dataclasses import replace
from unittest.mock import patch

import msgspec
import numpy as np
import pytest
from playwright.sync_api import expect

from monitor.features.routes import RoutePath
from testing.browser import assert_accessible, open_dashboard
from testing.walks import VIEW

PHONE_WIDTH_PX = 390
ARROWHEAD_ANGLES_SCRIPT = """elements => elements.map(element => {
    const { a, b } = new DOMMatrix(getComputedStyle(element).transform);
    return Math.atan2(b, a);
})"""
LINE_WIDTHS_SCRIPT = "elements => elements.map(element => parseFloat(getComputedStyle(element).strokeWidth))"


def test_camera_page_draws_routes_with_direction_and_width(server, browser, two_path_model):
    scene = two_path_model.find_scene(VIEW)
    paths = [RoutePath(np.array([[0.9, 0.8], [0.1, 0.8]]), 0.6), RoutePath(np.array([[0.1, 0.1], [0.5, 0.5]]), 0.1)]
    scene = msgspec.structs.replace(scene, routes=msgspec.structs.replace(scene.routes, paths=paths))
    commands = server.daemon.commands
    summary = replace(commands.get_model_summary("gate", 0), model=two_path_model, scene=scene)
    with patch.object(commands, "get_model_summary", return_value=summary), open_dashboard(browser, server.url) as page:
        page.get_by_role("link", name="gate").click()
        expect(page.get_by_text("2 learned routes")).to_contain_text("60% of the people")
        angles_rad = page.locator(".route-arrowhead").evaluate_all(ARROWHEAD_ANGLES_SCRIPT)
        assert np.abs(angles_rad) == pytest.approx([np.pi, np.arctan2(9, 16)], abs=0.01)
        lines = page.locator(".route-overlay polyline")
        first_width_px, second_width_px = lines.evaluate_all(LINE_WIDTHS_SCRIPT)
        assert first_width_px > 2 * second_width_px
        expect(page.get_by_label("Traffic")).not_to_be_checked()
        page.get_by_label("Routes").uncheck()
        expect(lines.last).to_be_hidden()


def test_camera_page_shows_watched_causes_correction_and_converted_model(server, browser):
    pipeline = server.daemon.cameras["gate"]
    with open_dashboard(browser, server.url, PHONE_WIDTH_PX) as page:
        page.get_by_role("link", name="gate").click()
        card = page.locator("section", has_text="What it reports now")
        expect(card.get_by_role("listitem")).to_have_text(["Possible fall", "Too fast"])
        expect(card).to_contain_text("when the camera has finished learning")
        expect(page.get_by_text("No routes yet")).to_be_visible()

        status = msgspec.structs.replace(
            server.daemon.get_status().cameras[0],
            learning=None,
            is_model_converted=True,
            threshold=11.5,
            calibrated_threshold=10.0,
            threshold_correction=1.5,
        )
        with patch.object(pipeline, "get_status", return_value=status):
            expect(card).to_contain_text("Threshold raised by 1.5, from 10.0 to 11.5.")
            expect(card).to_contain_text("“Unusual route” is off")
            assert_accessible(page)
