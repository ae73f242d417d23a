"""Prototxt that can be read: a few lines for a layer, where protobuf's printer takes twenty."""

import io
from collections.abc import Iterator

from google.protobuf import text_format
from google.protobuf.message import Message

WIDTH = 100


def to_text(message: Message, comment: str = "") -> str:
    header = [f"# {line}".rstrip() for line in comment.splitlines()]
    return "".join(f"{line}\n" for line in [*header, *_lines(message, "")])


def _lines(message: Message, indent: str) -> Iterator[str]:
    """Plain fields come first. Inside a message, as many as fit share a line."""
    plain, nested = [], []
    for field, content in message.ListFields():
        for value in content if hasattr(content, "extend") else [content]:
            if field.message_type:
                nested.append((field.name, value))
            else:
                text = io.StringIO()
                text_format.PrintField(field, value, text, as_utf8=True)
                plain.append(text.getvalue().strip())
    yield from _wrap(plain, indent) if indent else plain

    for name, value in nested:
        inner = list(_lines(value, indent + "  "))
        short = " ".join([f"{indent}{name} {{", *map(str.strip, inner), "}"])
        yield from [short] if len(short) <= WIDTH else [f"{indent}{name} {{", *inner, f"{indent}}}"]


def _wrap(fields: list[str], indent: str) -> list[str]:
    lines: list[str] = []
    for field in fields:
        if lines and len(lines[-1]) + 1 + len(field) <= WIDTH:
            lines[-1] += f" {field}"
        else:
            lines.append(indent + field)
    return lines
