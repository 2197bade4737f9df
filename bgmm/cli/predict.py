"""``bgmm predict``."""

from argparse import Namespace
from dataclasses import replace
from numbers import Real

import numpy as np
import pandas as pd

from bgmm.cli.arguments import NUMERIC_FAMILIES, Source, block_flag
from bgmm.cli.folder import ASSIGNMENTS, check_folder, write_assignments
from bgmm.cli.inputs import InputFile, read_blocks, read_sample_table, sample_ids
from bgmm.cli.wording import listed
from bgmm.io.output import atomic_folder
from bgmm.io.tables.names import find_features
from bgmm.model import prediction
from bgmm.model.answers import LABELS, RESPONSIBILITIES
from bgmm.model.density import NOISE
from bgmm.model.mixture import Mixture, load
from bgmm.model.schema import Schema, why_misnamed
from bgmm.transforms.links import Assay


def run(arguments: Namespace) -> str:
    """Assign the files' samples to the model's clusters and write them. Return what to print."""
    inputs = [*(source.path for source in arguments.sources), arguments.covariates]
    check_folder(arguments.out, ASSIGNMENTS, inputs)
    model = load(arguments.model)
    files = read_blocks(arguments, [_in_model(source, model) for source in arguments.sources])
    for file in files:
        _prepare(file, model, arguments)
    covariates = read_sample_table(arguments, "covariates", sample_ids(files))
    notes = [note for file in [*files, covariates] if file for note in file.notes]
    labels, responsibilities = prediction.predict(
        model,
        {file.name: file.table for file in files},
        [LABELS, RESPONSIBILITIES],
        covariates=covariates.table if covariates else None,
        allow_absent=arguments.allow_absent,
        rescale=arguments.rescale,
        notes=notes,
    )
    # A row that is far from every cluster still has a likeliest one, which is not its label.
    probability = responsibilities.max(axis=1).where(responsibilities.idxmax(axis=1) == labels)
    with atomic_folder(arguments.out) as drafts:
        write_assignments(drafts, labels, probability, responsibilities)
    summary = _summarise(labels, responsibilities.columns, notes + _on_empty(labels, files))
    return f"{summary}\n\nWrote to {arguments.out}: {', '.join(ASSIGNMENTS)}"


def _in_model(source: Source, model: Mixture) -> Source:
    """Return a block's file with the family that the model has for it."""
    if source.name not in model.schemas:
        others = listed([block_flag(name) for name in model.schemas])
        raise ValueError(
            f"the model was fitted without {block_flag(source.name)}. Leave that file out; "
            f"the model takes {others}."
        )
    if isinstance(link := model.links.get(source.name), Assay):
        # The fit may have chosen it for any numbers. Counts decide which column of a file is read.
        family = link.kind if link.kind in NUMERIC_FAMILIES else "gaussian"
        source = source._replace(family=None) if source.family in NUMERIC_FAMILIES else source
    else:
        family = model.families[source.name].kind
    if source.family not in (None, family):
        raise ValueError(f"the model's block {source.name!r} is {family}, not {source.family}.")
    return source._replace(family=family)


def _prepare(file: InputFile, model: Mixture, arguments: Namespace) -> None:
    """Give a file's table a row for each sample, and the model's features under their names."""
    schema, cluster = model.schemas[file.name], file.setting(arguments, "cluster")
    if not schema.named:
        file.orient(cluster or "rows")
        _check_width(file, schema)
        return
    features = schema.modelled if len(schema.kept) else schema.columns
    file.orient(cluster or _find_samples(file, features))
    _check_absent(file, features, arguments.allow_absent)
    positions = _locate(schema.columns, file.table.columns)
    is_found = positions >= 0
    file.table = file.table.iloc[:, positions[is_found]].set_axis(schema.columns[is_found], axis=1)


def _locate(features: pd.Index, texts: pd.Index) -> np.ndarray:
    """Return where each feature is among a file's names, or -1. The number 7 matches 007 or 7.0."""
    found = find_features(pd.Index(list(map(str, features)), object), texts)
    by_number = {}
    if any(isinstance(name, Real) for name in features):
        numbers = pd.Series(pd.to_numeric(texts, errors="coerce")).drop_duplicates(keep=False)
        by_number = dict(zip(numbers, numbers.index, strict=True))
    positions = [
        by_number.get(name, -1) if at < 0 and isinstance(name, Real) else at
        for name, at in zip(features, found, strict=True)
    ]
    return np.array(positions, dtype=int)


def _find_samples(file: InputFile, features: pd.Index) -> str:
    """Return whether the file's "rows" or its "columns" are the samples."""
    in_rows, in_columns = ((_locate(features, axis) >= 0).any() for axis in file.table.axes)
    if in_rows and in_columns:
        raise ValueError(
            f"{file.path} has names of the model's features among both its rows and its columns. "
            "Say where the samples are with --cluster rows or --cluster columns."
        )
    return "columns" if in_rows else "rows"


def _check_absent(file: InputFile, features: pd.Index, allowed: bool) -> None:
    positions = _locate(features, file.table.columns)
    if not (absent := positions < 0).any():
        return
    lack = f"lacks {absent.sum()} of the model's {len(features)} {file.name} features"
    lack += f" ({listed(features[absent].tolist())})"
    misnamed = why_misnamed(features, file.table.columns, positions)
    if not absent.all():
        cure = "" if allowed else misnamed or "Add --allow-absent to predict from the others"
    elif (_locate(features, file.table.index) >= 0).any():
        cure = "They stand where the samples should: change --cluster, or leave it out"
    elif misnamed:
        cure = misnamed
    else:
        cure = "Check that --gaussian and --beta are not swapped, and that --id-column is as fitted"
    if cure:
        raise ValueError(f"{file.path} {lack}. {cure}.")
    file.note(f"{lack}, which count as missing")


def _check_width(file: InputFile, schema: Schema) -> None:
    (n_samples, n_features), widths = file.table.shape, (len(schema.columns), len(schema.kept))
    if n_features not in widths:
        turn = "Change --cluster, to columns for a features-by-samples file"
        raise ValueError(
            f"{file.path} has {n_features} features but the model has {widths[0]}, without names. "
            f"{turn if n_samples in widths else 'Give the same features in the same order'}."
        )
    file.note("the model has no feature names, so they were matched by position")


def _on_empty(labels: pd.Series, files: list[InputFile]) -> list[str]:
    with_data = sample_ids(replace(file, table=file.table.dropna(how="all")) for file in files)
    n_empty = len(labels) - len(with_data)
    return [f"{n_empty} rows have no data; their responsibilities are the weights."] * (n_empty > 0)


def _summarise(labels: pd.Series, clusters: pd.Index, notes: list[str]) -> str:
    sizes = labels.value_counts().to_dict()
    lines = [f"Assigned {len(labels)} rows"]
    lines += [f"  cluster {name}: {sizes.get(name, 0)}" for name in clusters]
    if NOISE in sizes and NOISE not in clusters:
        lines.append(f"  far from every cluster ({NOISE}): {sizes[NOISE]}")
    return "\n".join([*lines, *(f"Note: {note}" for note in notes)])
