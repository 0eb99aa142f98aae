"""Bayesian knowledge tracing on FORGET-SE: held-out AUC beside a running average, and one student's mastery.

Run it as `python examples/knowledge_tracing.py forget_se.csv [CHART.svg]`. It needs Matplotlib and
scikit-learn. The data are by Alyssa Shuang Sha, Bernardo Pereira Nunes and Yige Chen, under CC BY 4.0:
https://github.com/alyssa-sha/FORGET-SE. See docs/dynamic.md.
"""

import sys
from pathlib import Path

import matplotlib as mpl
import numpy as np
import polars as pl
from matplotlib.figure import Figure
from sklearn.metrics import roc_auc_score

import netpoly

SKILLS = [str(number) for number in range(1, 11)]
SEQUENCE, FOLD_COUNT = ["student", "skill"], 5


def build_network():
    """Each skill has its own prior, learning rate, guess and slip. The zero means that nobody forgets."""
    builder, count = netpoly.Builder(), len(SKILLS)
    builder.add("skill", SKILLS, table=[1 / count] * count, static=True)
    learning = {"previous": ["mastery"], "initial": [[0.6, 0.4]] * count}
    builder.add(
        "mastery", ["no", "yes"], parents=["skill"], table=[[[0.85, 0.15], [0, 1]]] * count, **learning
    )
    builder.add(
        "answer", ["wrong", "right"], parents=["skill", "mastery"], table=[[[0.75, 0.25], [0.1, 0.9]]] * count
    )
    return builder.build()


def read_responses(path):
    """Return the responses in time order. Partial credit counts as wrong."""
    responses = pl.read_csv(path, schema_overrides={"correct": pl.Float64, "sequence_id": pl.String})
    answer = pl.when(pl.col("correct") == 1).then(pl.lit("right")).otherwise(pl.lit("wrong"))
    responses = responses.sort("log_id", maintain_order=True)
    return responses.select(student="user_id", skill="sequence_id", answer=answer)


def predict_answers(training, test):
    """Return `test` with the mastery after each response, and two predictions made before it."""
    model = netpoly.compile(netpoly.fit(build_network(), training, fixed="skill", sequence=SEQUENCE))
    is_right = pl.col("answer") == "right"
    # The log evidence grows by the log probability of each answer, from that of the skill.
    earlier = pl.col("log_evidence").shift(fill_value=-np.log(len(SKILLS))).over(SEQUENCE)
    likelihood = (pl.col("log_evidence") - earlier).exp()
    # The running average starts from the skill's training rate, which counts as one response.
    right_count = (is_right.cum_sum() - is_right).over(SEQUENCE) + pl.col("rate")
    return (
        model.filter_sequences(test, "mastery", sequence=SEQUENCE)
        .join(training.group_by("skill").agg(rate=is_right.mean()), on="skill", maintain_order="left")
        .with_columns(
            tracing=pl.when(is_right).then(likelihood).otherwise(1 - likelihood).round(10),
            average=right_count / is_right.cum_count().over(SEQUENCE),
        )
    )


def draw_chart(predictions, path):
    """Draw the three skills with the most responses, for the student with the lowest identifier."""
    student = predictions.filter(student=predictions["student"].min())
    skills = student["skill"].value_counts().sort("count", "skill", descending=[True, False])["skill"][:3]
    figure = Figure(figsize=(7.5, 2.8), layout="constrained")
    for axes, skill in zip(figure.subplots(1, 3, sharey=True), skills, strict=True):
        rows = student.filter(skill=skill).with_row_index("number", 1)
        axes.plot(rows["number"], rows["mastery=yes"], color="#8a8f98", zorder=1)
        for answer, marker, colour in (("right", "o", "#2166ac"), ("wrong", "x", "#e08214")):
            points = rows.filter(answer=answer)
            axes.scatter(points["number"], points["mastery=yes"], marker=marker, color=colour, label=answer)
        axes.set(title=f"Skill {skill}", xlabel="Response", ylim=(-0.05, 1.05))
        axes.xaxis.get_major_locator().set_params(integer=True)
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].set_ylabel("P(mastery)")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=2, frameon=False)
    with mpl.rc_context({"svg.hashsalt": "netpoly", "svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None})


if __name__ == "__main__":
    responses = read_responses(sys.argv[1])
    fold = pl.col("student").rank("dense") % FOLD_COUNT
    predictions = pl.concat(
        predict_answers(responses.filter(fold != number), responses.filter(fold == number))
        for number in range(FOLD_COUNT)
    )
    print(f"{len(predictions):,} responses by {predictions['student'].n_unique()} students")
    for name, column in {
        "knowledge tracing": "tracing",
        "running average": "average",
        "skill rate": "rate",
    }.items():
        print(f"AUC of {name}: {roc_auc_score(predictions['answer'] == 'right', predictions[column]):.3f}")
    draw_chart(predictions, sys.argv[2] if sys.argv[2:] else Path(__file__).with_suffix(".svg"))
