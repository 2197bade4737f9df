"""The commands' flags and help. Values are checked where they are used, as they are in Python."""

import argparse
import glob
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from bgmm import __version__

MAIN_BLOCKS = ("gaussian", "beta")
NUMERIC_FAMILIES = (*MAIN_BLOCKS, "counts", "pvalues")
FAMILIES = (*NUMERIC_FAMILIES, "categorical")
SAMPLE_TABLES = ("covariates", "annotation_table")

_FIT_EXAMPLES = """\
  bgmm fit --gaussian expression.csv --beta methylation.csv --out results
  bgmm fit --gaussian genes_by_samples.tsv --cluster columns --top-variable 500 -k 2-8 --out results
  bgmm fit --gaussian salmon/*/quant.sf --annotation-table clinical.tsv --out results
  bgmm fit --gaussian expression.csv --block mirna=gaussian:mirna.csv \\
      --covariates plates.csv --annotation-table clinical.csv --out results
"""
_PREDICT_EXAMPLES = """\
  bgmm predict results/model.npz --gaussian new_expression.csv --out predicted
  bgmm predict results/model.npz --gaussian other_platform.csv --rescale --allow-absent --out other
"""
_ON_FILES = """\
Files are CSV or TSV (also .gz or .zst), xlsx, Parquet, h5ad, h5mu, or tables from GEO, GCT,
cBioPortal, Firehose, TCGA or GDC. Several files for one block hold one sample each, as salmon,
kallisto, RSEM, STAR and HTSeq write them. A gdc_sample_sheet among them gives their barcodes.
A flag below, --cluster or --top-variable holds for all blocks of numbers. For one
file, put its name first: --gaussian-sheet, --mirna-id-column, --covariates-missing.
Covariates, the annotation table and categorical blocks take only that form, and also:
  --NAME-columns A B      use only these columns
  --NAME-categorical A B  these columns' numbers name groups, such as plates"""


class Source(NamedTuple):
    """A block's file, or one of them. `predict` can take the family from the model."""

    name: str
    family: str | None
    path: str


class _Once(argparse.Action):
    """A flag for one file, of which argparse would silently keep the last."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: Any = None) -> None:
        if getattr(namespace, self.dest) is not None:
            raise argparse.ArgumentError(self, "takes one file. Join the tables into one")
        setattr(namespace, self.dest, values)


def _source(text: str) -> Source:
    parts = re.fullmatch(rf"([^\W\d]\w*)=(?:((?i:{'|'.join(FAMILIES)})):)?(.+)", text)
    if not parts:
        raise argparse.ArgumentTypeError(f"{_block_form()}, not {text!r}")
    return Source(parts[1], parts[2] and parts[2].lower(), parts[3])


def _block_form() -> str:
    return f"write NAME=FAMILY:FILE, with a plain word and one of {', '.join(FAMILIES)}"


def _counts(text: str) -> list[int]:
    parts = [re.fullmatch(r"\s*(\d{1,5})(?:-(\d{1,5}))?\s*", part) for part in text.split(",")]
    ranges = [range(int(part[1]), int(part[2] or part[1]) + 1) if part else () for part in parts]
    if not all(ranges):
        raise argparse.ArgumentTypeError(f"write clusters as 4, 1-9 or 2,4,6, not {text!r}")
    return [k for counts in ranges for k in counts]


def _switch(text: str) -> bool | str:
    meanings: dict[str, bool | str] = {"yes": True, "true": True, "no": False, "false": False}
    if text.lower() not in (*meanings, "auto"):
        raise argparse.ArgumentTypeError(f"write yes, no or auto, not {text!r}")
    return meanings.get(text.lower(), "auto")


def _selection(text: str) -> bool | str:
    return text if text == "two_level" else _switch(text)


def _positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"write a whole number of at least 1, not {text!r}")
    return int(text)


def _picture(text: str) -> Path:
    if Path(text).suffix.lower() not in (".pdf", ".png", ".svg"):
        raise argparse.ArgumentTypeError(f"name a .pdf, .png or .svg file, not {text!r}")
    return Path(text)


def _count(text: str) -> int:
    return 0 if text == "0" else _positive(text)


def _starts(text: str) -> int | str:
    return text if text == "auto" else _positive(text)


def _flag(metavar: str, help: str, **settings: Any) -> dict[str, Any]:
    return {"metavar": metavar, "help": help, **settings}


_SWITCH, _YES_OR_NO = "yes|no|auto", argparse.BooleanOptionalAction

# Each of these is the option of `bgmm.fit` with the same name.
FIT_OPTIONS = {
    "n_components": _flag("K", "clusters: 4, 1-9 or 2,4,6 (default: a search)", type=_counts),
    "method": _flag(
        "NAME", "auto (default), modules for genes, or the paper's BGMMn, BGMMs, BGMMa or BGMMh"
    ),
    "criterion": _flag("NAME", "AIC, AIC3, BIC or ICL (default: the model's)"),
    "covariance": _flag(
        "NAME",
        "auto, factor, full, tied, diag, spherical, tied_diag, shifted_diag or shifted_tied_diag",
    ),
    "n_factors": _flag("N", "the factor model's rank (default: a search)", type=_positive),
    "beta_precision": _flag("NAME", "auto, free, or tied: the clusters share alpha + beta"),
    "select_columns": _flag(
        f"{_SWITCH}|two_level", "pool features that do not separate clusters", type=_selection
    ),
    "noise": _flag(_SWITCH, "a component for outliers, labelled -1", type=_switch),
    "equal_weights": _flag(_SWITCH, "give all clusters the same weight", type=_switch),
    "known_labels": _flag(
        "FILE", "a CSV or TSV of ids and their known clusters", type=Path, action=_Once
    ),
    "sample_weight": _flag(
        "FILE", "a table of ids and their frequency weights", type=Path, action=_Once
    ),
    "init": _flag(
        "START",
        "auto, gaussian_first, gaussian_kmeans, kmeans, random, a labels file or a .npz model",
    ),
    "n_init": _flag("N", "fresh starts for each K, or auto", type=_starts),
    "prior_strength": _flag("ROWS", "weight of the prior; 0 is maximum likelihood", type=float),
    "min_cluster_size": _flag("ROWS", "a smaller cluster has collapsed", type=float),
    "hard": _flag("PART", "hard updates for any blocks, and weights", nargs="*"),
    "tol": _flag("X", "tolerance, in log-likelihood per row", type=float),
    "responsibility_tol": _flag("X", "stop once no responsibility moves this much", type=float),
    "max_iter": _flag("N", "most passes in each stage", type=int),
    "accelerate": {"help": "extrapolate EM by SQUAREM", "action": _YES_OR_NO},
    "random_state": _flag("SEED", "default: 0, so that runs repeat", type=int),
    "n_jobs": _flag("N", "threads (default: all cores)", type=int),
    "progress": {"help": "show a bar (default: on a terminal)", "action": _YES_OR_NO},
}
_SHORT_FLAGS = {"n_components": ["-k"], "random_state": ["--seed"], "n_jobs": ["--jobs"]}

# These hold for all files of numbers, and have a twin for each file: --sheet, --beta-sheet.
FILE_OPTIONS = {
    "duplicates": _flag(
        "mean|first",
        "merge rows or columns that repeat an id, and drop rows without one (default: refuse)",
        choices=("mean", "first"),
    ),
    "id_column": _flag("NAME", "the column of ids (default: found)"),
    "no_ids": {"help": "the file has no ids", "action": "store_true", "default": None},
    "header_line": _flag("N", "the header's line, or 0 for none (default: found)", type=int),
    "annotations": _flag("NAME", "a column that is not data; may be repeated", action="append"),
    "missing": _flag("TEXT", "another spelling of missing; may be repeated", action="append"),
    "decimal": _flag("MARK", "the decimal mark, '.' or ',' (default: found)"),
    "sheet": _flag("NAME", "the sheet of a workbook"),
    "encoding": _flag("NAME", "the encoding of a text file (default: found)"),
    "quantity": _flag("NAME", "counts, or a column of files of one sample (default: TPM, if any)"),
    "modality": _flag("NAME", "the modality of an h5mu file (default: the block's name)"),
    "layer": _flag("NAME", "the layer of an h5ad or h5mu file (default: X)"),
}
_TOP_VARIABLE = _flag("N", "keep each file's N most variable features", type=_positive)
_BLOCK = _flag(
    "NAME=FAMILY:FILE",
    f"a further block, of the family {', '.join(FAMILIES)}; may be repeated",
    type=_source,
    action="append",
    default=[],
)


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    """Return the arguments, with every block in `sources`, or exit with help or with status 2."""
    parser = argparse.ArgumentParser(
        "bgmm",
        description="Cluster with joint Beta-Gaussian mixture models.",
        **_style(_FIT_EXAMPLES + _PREDICT_EXAMPLES),
    )
    parser.add_argument("--version", action="version", version=f"bgmm {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    names = [*MAIN_BLOCKS, *SAMPLE_TABLES, *_further_names(argv)]
    try:
        _add_fit(commands, names)
        _add_predict(commands, names)
    except argparse.ArgumentError as clash:
        parser.error(f"give each --block a name that no other block or flag has ({clash})")
    arguments = parser.parse_args(argv)
    main = [Source(name, name, path) for name in MAIN_BLOCKS for path in getattr(arguments, name)]
    if arguments.command == "predict" and not arguments.model:
        arguments.model = _model_among(main)
    arguments.sources = [
        source._replace(path=path)
        for source in main + arguments.block
        for path in _expanded(source.path)
    ]
    if fault := _fault(arguments):
        commands.choices[arguments.command].error(fault)
    return arguments


def _model_among(sources: list[Source]) -> str | None:
    """Take back a model that stands after a list of files, and so was read as one of them."""
    models = [at for at, source in enumerate(sources) if source.path.lower().endswith(".npz")]
    return sources.pop(models[0]).path if models else None


def _expanded(path: str) -> list[str]:
    """Expand a pattern, which no shell does after NAME=FAMILY:, and those of Windows never do."""
    found = [] if Path(path).exists() else glob.glob(path)  # noqa: PTH207 - it may be absolute
    return sorted(found) or [path]


def flag_for(option: str) -> str:
    """Return the flag that sets an option."""
    return "--" + option.replace("_", "-")


def block_flag(name: str) -> str:
    """Return how a block is given."""
    return flag_for(name) if name in MAIN_BLOCKS else f"--block {name}"


def for_file(arguments: argparse.Namespace, name: str, option: str, *, shared: bool = True) -> Any:
    """Return one file's setting of an option or else, if `shared`, the one for all files."""
    value = getattr(arguments, f"{name}_{option}")
    return getattr(arguments, option) if value is None and shared else value


def _further_names(argv: Sequence[str] | None) -> list[str]:
    """Look ahead for the names of further blocks, since each brings its flags."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--block", action="append", nargs="?", const="", default=[])
    names = (text.partition("=")[0] for text in parser.parse_known_args(argv)[0].block)
    return [name for name in dict.fromkeys(names) if name.isidentifier()]


def _fault(arguments: argparse.Namespace) -> str | None:
    if arguments.command == "predict" and not arguments.model:
        return "the following arguments are required: MODEL"
    kinds = {(source.name, source.family) for source in arguments.sources}
    if len(kinds) > len(dict(kinds)):
        return "give each --block a name that no other block or flag has"
    if not arguments.sources:
        return "give --gaussian FILE, --beta FILE or --block NAME=FAMILY:FILE"
    if arguments.command == "fit" and not all(source.family for source in arguments.sources):
        return f"argument --block: {_block_form()}"
    for name in arguments.annotations or ():
        if Path(name).suffix and Path(name).is_file():
            return f"--annotations names a column to leave out. For {name}, use --annotation-table"
    return None


def _style(examples: str) -> dict[str, Any]:
    return {
        "epilog": f"examples:\n{examples}",
        "formatter_class": argparse.RawDescriptionHelpFormatter,
        "allow_abbrev": False,
    }


def _add_command(commands: Any, name: str, purpose: str, usage: str, examples: str) -> Any:
    usage = f"bgmm {name} {usage}[--gaussian FILE] [--beta FILE] --out DIR [options]"
    parser = commands.add_parser(
        name, help=purpose, description=f"{purpose.capitalize()}.", usage=usage, **_style(examples)
    )
    add = parser.add_argument
    files = {"nargs": "+", "action": "extend", "default": []}
    add("--gaussian", **_flag("FILE", "expression: a table, or a file for each sample", **files))
    add("--beta", **_flag("FILE", "values from 0 to 1, such as methylation; likewise", **files))
    add("--block", **_BLOCK)
    add(
        "--covariates",
        **_flag("FILE", "a table of what to adjust for, such as plate and age", action=_Once),
    )
    add("--out", **_flag("DIR", "the folder for results", type=Path, required=True))
    return parser


def _add_fit(commands: Any, names: list[str]) -> None:
    parser = _add_command(commands, "fit", "find clusters, and save the model", "", _FIT_EXAMPLES)
    add = parser.add_argument
    add(
        "--annotation-table",
        **_flag("FILE", "a table to compare the clusters with; not fitted", action=_Once),
    )
    curves = "two columns of the annotation table, for survival curves and the log-rank test"
    add("--survival", nargs=2, metavar=("TIME", "EVENT"), help=curves)
    _add_orientation(parser, "rows", names)
    _add_with_twins(parser, "top_variable", _TOP_VARIABLE, names)
    add("--markers", **_flag("N", "for each cluster (default: 20)", type=_positive, default=20))
    add(
        "--heatmap", **_flag("FILE", "also draw the heat map, as .pdf, .png or .svg", type=_picture)
    )
    stability = "refits that measure stability, or 0 for none (default: 100; 20 on large tables)"
    add("--resamples", **_flag("N", stability, type=_count))
    model = parser.add_argument_group("the model", "Defaults come from --method.")
    for option, settings in FIT_OPTIONS.items():
        model.add_argument(*_SHORT_FLAGS.get(option, []), flag_for(option), dest=option, **settings)
    _add_file_options(parser, names)


def _add_predict(commands: Any, names: list[str]) -> None:
    purpose = "assign new samples to a saved model's clusters"
    parser = _add_command(commands, "predict", purpose, "MODEL ", _PREDICT_EXAMPLES)
    parser.add_argument("model", **_flag("MODEL", "a model.npz", nargs="?"))
    _add_orientation(parser, "found from the model's feature names", names)
    for flag, meaning in (
        ("--allow-absent", "treat features that a file lacks as missing"),
        ("--rescale", "move each feature to the location and spread of the fitted one"),
    ):
        parser.add_argument(flag, action="store_true", help=meaning)
    _add_file_options(parser, names)


def _add_orientation(parser: argparse.ArgumentParser, default: str, names: list[str]) -> None:
    meaning = f"what to cluster; columns suits a genes-by-samples file (default: {default})"
    settings = _flag("rows|columns", meaning, choices=("rows", "columns"))
    _add_with_twins(parser, "cluster", settings, names)


def _add_file_options(parser: argparse.ArgumentParser, names: list[str]) -> None:
    group = parser.add_argument_group("reading files", _ON_FILES)
    for option, settings in FILE_OPTIONS.items():
        _add_with_twins(group, option, settings, names)
    for option in ("columns", "categorical"):
        settings = {"nargs": "+", "action": "extend"}
        _add_twins(group, option, settings, names[len(MAIN_BLOCKS) :])


def _add_with_twins(group: Any, option: str, settings: dict[str, Any], names: list[str]) -> None:
    group.add_argument(flag_for(option), **settings)
    _add_twins(group, option, settings, names)


def _add_twins(group: Any, option: str, settings: dict[str, Any], names: list[str]) -> None:
    for name in names:
        group.add_argument(flag_for(f"{name}_{option}"), **settings | {"help": argparse.SUPPRESS})
