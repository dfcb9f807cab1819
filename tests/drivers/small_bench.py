"""Small simulated benches, for quick tests."""

from labapp.bench_file import parse_bench, preset_text


def small_bench_text(preset="standard", seed=0, shrink=8):
    """The preset with every width divided by `shrink` (2, 4 or 8), and the same Fresnel number."""
    return (
        preset_text(preset, seed)
        .replace("defocus_mm = 400", f"defocus_mm = {400 / shrink**2}")
        .replace("beam_diameter_mm = 18", f"beam_diameter_mm = {18 / shrink}")
        .replace("[1002, 1004]", f"[{1008 // shrink}, {1024 // shrink}]")
        .replace("[768, 1024]", f"[{768 // shrink}, {1024 // shrink}]")
        .replace("[256, 256]", f"[{256 // shrink}, {256 // shrink}]")
    )


def small_bench(preset="standard", seed=0, shrink=8):
    return parse_bench(small_bench_text(preset, seed, shrink))
