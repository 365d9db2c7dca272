from dabo.logs.printed import Assembler, Metrics, OutputReader

__all__ = ["Assembler", "Metrics", "OutputReader"]
