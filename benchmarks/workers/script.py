"""A whole job as a script on svy: script.py SURVEY.csv TARGETS.csv OUT.csv."""

import sys

import polars as pl
import svy

sample = svy.Sample(pl.read_csv(sys.argv[1]), svy.Design(wgt="d"))
controls = {}
for variable, level, total in pl.read_csv(sys.argv[2]).iter_rows():
    controls.setdefault(variable, {})[level] = total
sample.weighting.rake(controls=controls, tol=1e-8, wgt_name="calibrated_weight").data.write_csv(
    sys.argv[3]
)
