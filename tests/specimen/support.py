import numpy as np

from labapp.bench_file import parse_bench
from labapp.benches import true_bench
from tests.drivers.small_bench import small_bench_text


def with_specimen(text, kind):
    text += "" if "[simulation]" in text else "\n[simulation]"
    return parse_bench(f'{text}\nspecimen = "{kind}"\n')


def bench_with(kind, preset="standard", shrink=8):
    return with_specimen(small_bench_text(preset, shrink=shrink), kind)


def truth_of(bench):
    return true_bench(bench).specimen.images()


def rms(image):
    return float(np.sqrt(np.mean(np.square(image))))
