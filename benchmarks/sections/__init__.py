"""The parts of `dabo bench`. Each module has `measure(bench) -> Figures`, and may save plots."""
