"""The commands that make bundles. They import `turnsight_export` only when they run."""

import json
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from turnsight.cli.common import ThreadsOption, needs_extra, tell

OutOption = Annotated[Path, typer.Option("--out", metavar="DIR", help="Where to write the result.")]


class Exporter(StrEnum):
    TORCH = "torch"
    OPTIMUM = "optimum"


def train(
    labels: Annotated[Path, typer.Option("--labels", metavar="FILE", help="JSON lines, one for each reply.")],
    out: OutOption,
    transcripts: Annotated[
        Path | None,
        typer.Argument(
            metavar="FOLDER",
            help="What the labels' `file` is relative to. With --from, their folder by default.",
        ),
    ] = None,
    source: Annotated[
        str | None,
        typer.Option(
            "--from",
            metavar="MODEL",
            help="Fine-tune this bundle or checkpoint, such as turnsight-base, and write a bundle.",
        ),
    ] = None,
    encoder: Annotated[
        str, typer.Option(help="`light`, or a Hugging Face text encoder's name or folder.")
    ] = "light",
    pretrained: Annotated[
        str | None, typer.Option(metavar="MODEL", help="Distil the light encoder's table from this encoder.")
    ] = None,
    teacher: Annotated[
        str | None,
        typer.Option(metavar="MODEL", help="Fine-tune this encoder to teach the reader of replies."),
    ] = None,
    language: Annotated[
        str | None,
        typer.Option(metavar="MODEL", help="Fine-tune this BERT encoder on messages, and keep it."),
    ] = None,
    judgements: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A judge's forecast, request and ending for turns.")
    ] = None,
    extra_replies: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="More labelled messages, without transcripts. May be repeated."),
    ] = None,
    freeze_encoder: Annotated[bool, typer.Option("--freeze-encoder", help="Train only level 2.")] = False,
    summary: Annotated[
        bool, typer.Option("--summary", help="Also read the events before the window.")
    ] = False,
    format_1: Annotated[
        bool, typer.Option("--format-1", help="Do without format 2's context, for other runtimes.")
    ] = False,
    hold_out: Annotated[
        bool,
        typer.Option("--hold-out", help="Train once, without the first fold, in place of once for each."),
    ] = False,
    hold_out_folds: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Train once, without the first N folds.")
    ] = None,
    epochs: Annotated[int | None, typer.Option(min=1, help="Passes over the data.")] = None,
    seed: Annotated[int, typer.Option(min=0, help="The same seed and threads give the same weights.")] = 0,
    name: Annotated[str | None, typer.Option(help="The model's name. Default: that of --out.")] = None,
    threads: ThreadsOption = None,
) -> None:
    """Train a checkpoint on labelled transcripts, or fine-tune a model, and calibrate it out of fold."""
    if source is not None:
        from_scratch = {
            "--encoder": encoder != "light",
            "--pretrained": pretrained,
            "--teacher": teacher,
            "--language": language,
            "--judgements": judgements,
            "--extra-replies": extra_replies,
            "--freeze-encoder": freeze_encoder,
            "--summary": summary,
            "--format-1": format_1,
            "--hold-out": hold_out,
            "--hold-out-folds": hold_out_folds,
            "--epochs": epochs,
            "--seed": seed,
        }
        if given := [flag for flag, value in from_scratch.items() if value]:
            raise typer.BadParameter("it is for training a new model, not for --from", param_hint=given[0])
        with needs_extra():
            from turnsight_export.training.from_bundle import fine_tune
            from turnsight_export.training.tuning_report import tuning_lines

            tuning = fine_tune(
                source, labels, out, transcripts=transcripts, name=name, threads=threads, tell=tell
            )
        print(*tuning_lines(tuning, out), sep="\n")
        return
    if transcripts is None:
        raise typer.BadParameter("it is needed, unless you give --from", param_hint="FOLDER")
    for flag, value in (("--pretrained", pretrained), ("--teacher", teacher), ("--language", language)):
        if value and encoder != "light":
            raise typer.BadParameter("it is for the light encoder only", param_hint=flag)
    if language and format_1:
        raise typer.BadParameter("it makes a bundle of format 3", param_hint="--language")
    with needs_extra():
        from turnsight_export.training.recipe import Recipe
        from turnsight_export.training.run import train_checkpoint

        recipe = Recipe.for_encoder(encoder, frozen=freeze_encoder, epochs=epochs)
        recipe = replace(
            recipe, pretrained=pretrained, teacher=teacher, summary=summary, context=not format_1, seed=seed
        )
        if hold_out or hold_out_folds or language:
            recipe = replace(recipe, cross_validate=False, held_out_folds=hold_out_folds or 1)
        if language:
            recipe = recipe.with_language(language)
        results = train_checkpoint(
            transcripts,
            labels,
            out,
            recipe,
            extra_replies=extra_replies,
            judgements=judgements,
            name=name,
            threads=threads,
            tell=tell,
        )
    print(f"{out}: out-of-fold AUROC {results['metrics']['auroc']:.3f}")


def export(
    out: OutOption,
    checkpoint: Annotated[
        Path | None, typer.Argument(metavar="[CHECKPOINT]", help="Default: the shipped model's, in a clone.")
    ] = None,
    adapter: Annotated[
        Path | None, typer.Option(metavar="DIR", help="An adapter's checkpoint, bundle or name.")
    ] = None,
    base: Annotated[str | None, typer.Option(metavar="MODEL", help="Export its language model too.")] = None,
    exporter: Annotated[Exporter, typer.Option(help="What traces a Hugging Face encoder.")] = Exporter.TORCH,
    int8: Annotated[bool, typer.Option("--int8", help="Add int8 graphs, as `quantize` does.")] = False,
) -> None:
    """Turn a checkpoint, an adapter or both into an ONNX bundle, once it agrees with PyTorch."""
    if base and not adapter:
        raise typer.BadParameter("it needs --adapter", param_hint="--base")
    with needs_extra():
        from turnsight_export.bundle import export_bundle

        export_bundle(out, checkpoint, adapter=adapter, base=base, exporter=exporter)
        if int8:
            from turnsight_export.int8.bundle import add_int8

            add_int8(out)
    print(out)


def quantize(
    bundle: Annotated[Path, typer.Argument(metavar="BUNDLE", help="The folder to add int8 graphs to.")],
    paths: Annotated[
        list[str] | None, typer.Argument(metavar="[PATH...]", help="Transcripts or folders to judge them on.")
    ] = None,
    labels: Annotated[Path | None, typer.Option(metavar="FILE", help="Labels, to compare AUROC too.")] = None,
    int8_only: Annotated[
        bool, typer.Option("--int8-only", help="If int8 passes, delete the fp32 graphs that it replaces.")
    ] = False,
    threads: ThreadsOption = None,
) -> None:
    """Add int8 graphs to a bundle and, given transcripts, record whether they can be trusted."""
    if (labels or int8_only) and not paths:
        raise typer.BadParameter("it needs transcripts", param_hint="--labels" if labels else "--int8-only")
    with needs_extra():
        from turnsight_export.int8.bundle import add_int8, drop_fp32, judge_int8

        add_int8(bundle)
        if not paths:
            tell("int8 was added, and not measured in this run")
            return
        figures = judge_int8(bundle, paths, labels, threads=threads, tell=tell)
    for name, value in figures.items():
        print(f"{name:<15} {json.dumps(round(value, 5) if isinstance(value, float) else value)}")
    if int8_only:
        drop_fp32(bundle)
