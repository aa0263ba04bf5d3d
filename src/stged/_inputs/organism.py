"""The organism whose knowledge base suits a list of genes."""

from collections.abc import Collection


def check_organism(organism: str) -> str:
    """Refuse an organism without knowledge bases."""
    if organism not in ("human", "mouse"):
        raise ValueError(f'organism must be "human" or "mouse", not {organism!r}.')
    return organism


def read_organism(organism: str | None, symbols: Collection[str]) -> str:
    """Return ``organism``, or else tell it from the symbols: a mouse has Col1a1 where a human has COL1A1."""
    if organism is not None:
        return check_organism(organism)
    capitalized = sum(symbol[:1].isupper() and symbol[1:].islower() for symbol in symbols)
    return "mouse" if capitalized > sum(symbol.isupper() for symbol in symbols) else "human"
