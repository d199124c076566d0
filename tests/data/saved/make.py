"""Writes the sample of the current format, its expected values, and the list of names that files can hold.

Run it as `python -m tests.data.saved.make`. Once a version has been released, its files here never change.
"""

from pathlib import Path

import safetensors.numpy

from samediff.formats.saved.container import VERSION
from tests.formats import everything
from tests.formats.vocabulary import vocabulary

if __name__ == "__main__":
    stem = Path(__file__).with_name(f"version{VERSION}")
    sd = everything.build()
    sd.save(stem.with_suffix(".samediff"))
    safetensors.numpy.save_file(everything.observe(sd), stem.with_suffix(".expected.safetensors"))
    lines = (" ".join([name, *parts]) + "\n" for name, parts in sorted(vocabulary().items()))
    stem.with_suffix(".names.txt").write_text("".join(lines), "utf-8")
