"""The paper's tables and figures.

design, comparison -> (harness) -> summaries -> CSV files -> tables, figures

Tables and figures are made from the CSV files alone, so restyling never reruns a simulation.
"""
