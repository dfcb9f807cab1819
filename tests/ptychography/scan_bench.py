"""The aperture-scan preset with a smaller panel and fewer apertures, which is quicker to simulate."""

from labapp.bench_file import preset_text


def scan_bench_text(seed=0, grid=7):
    text = preset_text("aperture-scan", seed)
    return text.replace("shape = [768, 1024]", "shape = [300, 320]").replace("grid = 9", f"grid = {grid}")
