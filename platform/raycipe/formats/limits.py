"""Sizes beyond which a record is taken for a mistake. All lie well above the public data sets."""

from raycipe.errors import UserError
from raycipe_models.records import Procedure

MAX_RECORD_BYTES = 4 * 2**20
MAX_FILE_CHARACTERS = 256 * 2**20
"""Of a file that is read whole."""
MAX_INFLATION = 300
"""The most times its size that a gzip file may unpack to. Ordinary text unpacks to about 20 at most."""
MAX_NESTING = 200
MAX_DIGITS = 4000
"""The most digits in a row. Python refuses a number of 4,300, and ijson's C parser then crashes the process."""
MAX_ARRAY_BYTES = 2**30
MAX_STEPS = 1000
MAX_PREDICTED_STEPS = 10_000
MAX_STEP_WORDS = 2000
MAX_STEP_CHARACTERS = 20_000
MAX_INGREDIENTS = 500


def check_limits(procedure: Procedure) -> None:
    check_size(procedure.id, len(procedure.steps), "steps", MAX_STEPS)
    check_size(procedure.id, len(procedure.ingredients), "ingredients", MAX_INGREDIENTS)
    try:
        " ".join(
            [procedure.id, procedure.dish, *procedure.ingredients, *(s.sentence for s in procedure.steps)]
        ).encode()
    except UnicodeEncodeError as error:
        broken = error.object[error.start]
        raise UserError(f"record {procedure.id!a} holds {broken!a}, which is half of a character. Remove it") from None
    for number, step in enumerate(procedure.steps, 1):
        # A shorter text cannot hold too many words, and counting them is slow.
        if len(step.sentence) > MAX_STEP_WORDS:
            check_size(procedure.id, len(step.sentence.split()), f"words in step {number}", MAX_STEP_WORDS)
            check_size(procedure.id, len(step.sentence), f"characters in step {number}", MAX_STEP_CHARACTERS)


def check_size(record: str, count: int, unit: str, limit: int) -> None:
    if count > limit:
        raise UserError(f"record {record} has {count:,} {unit}, and the limit is {limit:,}. Split it or remove it")
