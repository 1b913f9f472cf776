#!/usr/bin/env python3
"""Checks messages/zh.po against the C sources; messages/README.md explains the entries.

    scripts/messages.py            lists what is missing, dead or mis-formatted, and fails if any is
    scripts/messages.py --update   first adds an empty entry for each new one, and drops the dead

xgettext is not used to find them: it sees no macro's text, and no message that is not marked.
"""
import ast
import json
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CATALOGUE = Path("messages/zh.po")
NOT_SOURCES = ("tests/", "bench/", "build", "node_modules/", "schema/synthetic.c", "api/routes.c",
               "api/language.c", "api/routes/monitoring.c", "api/monitor/request_log.c",
               "cli/commands/manual.c")
BY_ID = "by id"
HEADER = 'msgid ""\nmsgstr ""\n"Language: zh\\n"\n"Content-Type: text/plain; charset=UTF-8\\n"\n'

ERRORS = {"error_set", "error_from_errno", "error_hint", "error_prefix"}
REFUSALS = ERRORS | {"request_refuse", "command_misused"}
OUTPUT = {"output_line", "output_part", "table_add", "locale_format", "locale_text"}
# Their strings are for the log, for Prometheus or for a program, or are lists of names.
SILENT = {"log_message", "log_write", "begin", "static_assert", "_Static_assert", "assert",
          "json_pack", "json_unpack", "json_unpack_ex", "words_find", "output_rows", "body_object",
          "param_choice", "filters_read", "response_header", "option_choice", "show_patients",
          "output_labelled_rows", "output_row", "TABLE_OF"}

STRING = r'"(?:\\.|[^"\\])*"'
TOKEN = re.compile(rf"/\*.*?\*/|//[^\n]*|#\s*include[^\n]*|'(?:\\.|[^'\\])+'|{STRING}|\w+|[^\s\\]",
                   re.S)
MACRO = re.compile(rf"^#define (\w+)((?:(?:\s|\\\n)+{STRING})+)$", re.M)
PROSE = re.compile(r'[A-Za-z]{2,}[,:;]? +[a-z%("A-Z]|%[\w.*]+:? [a-z]{2}')
NOT_PROSE = re.compile(r"charset=|[\0-\10\13\14\16-\37]|^[^a-z]*$|^  suifang ")
COMMAND_NAME = re.compile(rf"\.name = {STRING}")
CONVERSION = re.compile(r"%%|%[-0-9.*lzh]*([a-zA-Z])")
ARGUMENT = re.compile(r"\{([1-9])(?::[mpf])?\}")

Key = tuple[str, str]  # a context, and an id


@dataclass
class Entry:
    chinese: str = ""
    built_in: str = ""  # where a message is put together, if no one string holds its id


def macros_of(source: str) -> dict[str, str]:
    return {name: "".join(ast.literal_eval(part) for part in re.findall(STRING, body))
            for name, body in MACRO.findall(source)}


def strings_of(source: str, macros: dict[str, str]) -> Iterator[tuple[str, str]]:
    """Each run of adjacent literals, and the function that it is passed to."""
    calls, previous, run = [""], "", ""
    for token in TOKEN.findall(COMMAND_NAME.sub("", MACRO.sub("", source))):
        if token.startswith(("/*", "//")):
            continue
        if token.startswith('"'):
            run += ast.literal_eval(token)
        elif re.fullmatch(r"PRI.\d+", token):
            run += "ll" + token[3]
        elif token in macros:
            run += macros[token]
        else:
            if run:
                yield run, calls[-1]
            run = ""
            if token == "(":
                calls.append(previous)
            elif token == ")":
                calls.pop()
        previous = token


def read_sources(root: Path) -> tuple[dict[Key, str], set[str]]:
    """Every string that reads as a message, with its file; and every string's words."""
    sources = {str(path.relative_to(root)): path.read_text("utf-8")
               for folder in sorted(root.iterdir())
               if folder.is_dir() and not f"{folder.name}/".startswith(NOT_SOURCES)
               for path in sorted(folder.rglob("*.[ch]"))}
    shared = {"JSON_INTEGER_FORMAT": "lld"}
    for name, source in sources.items():
        shared |= macros_of(source) if name.endswith(".h") else {}
    messages: dict[Key, str] = {}
    words: set[str] = set()
    for name, source in sources.items():
        for text, call in strings_of(source, shared | macros_of(source)):
            words.update(re.findall(r"\w+", text), re.findall("[a-z]+", text), [text])
            has_words = re.search("[A-Za-z]{2}", CONVERSION.sub("", text))
            if name.startswith(NOT_SOURCES) or call in SILENT or not has_words:
                continue
            if call in ERRORS | OUTPUT or PROSE.search(text) and not NOT_PROSE.search(text):
                is_output = name.startswith("cli/") and call not in REFUSALS
                messages.setdefault((BY_ID if is_output else "", text), name)
    return messages, words


def read_catalogue(path: Path) -> dict[Key, Entry]:
    entries = {}
    for block in path.read_text("utf-8").split("\n\n"):
        parts = {name: "".join(json.loads(line) for line in re.findall(STRING, lines))
                 for name, lines in re.findall(rf"^(msg\w+)((?:\s+{STRING})+)", block, re.M)}
        built = re.search(r"^#\. built in (.*)", block, re.M)
        if parts.get("msgid"):
            key = parts.get("msgctxt", ""), parts["msgid"]
            entries[key] = Entry(parts["msgstr"], built[1] if built else "")
    return entries


def quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def write_catalogue(path: Path, entries: dict[Key, Entry]) -> None:
    """Sorted, and with no line numbers, so that moving code changes nothing here."""
    blocks = [HEADER]
    for (context, english), entry in sorted(entries.items()):
        blocks.append((f"#. built in {entry.built_in}\n" if entry.built_in else "")
                      + (f"msgctxt {quoted(context)}\n" if context else "")
                      + f"msgid {quoted(english)}\nmsgstr {quoted(entry.chinese)}\n")
    path.write_text("\n".join(blocks), "utf-8")


def fault_of(english: str, chinese: str) -> str:
    if not chinese:
        return "untranslated"
    if chinese == english:
        return ""
    conversions = [found for found in CONVERSION.finditer(english) if found[1]]
    # The s of a plural, as in "row%s", may be left out.
    needed = {n for n, found in enumerate(conversions, 1)
              if not (found[0] == "%s" and english[:found.start()][-1:].isalpha())}
    used = {int(number) for number in ARGUMENT.findall(chinese)}
    if len(conversions) > 9 or any(found[1] not in "scduif" for found in conversions):
        return "more than 9 arguments, or one that is not a string or a decimal number"
    if re.search(r"\{\d|%[-0-9.*lzh$]*[sdu]", ARGUMENT.sub("", chinese)):
        return "an argument is not written {1}, {1:m} or {1:f}"
    if not needed <= used <= set(range(1, len(conversions) + 1)):
        return "the translation's arguments are not the message's"
    if set(re.findall(r"--[a-z-]+", english)) - set(re.findall(r"--[a-z-]+", chinese)):
        return "the translation leaves out an option"
    return ""


def check(root: Path, update: bool = False) -> list[str]:
    messages, words = read_sources(root)
    entries = read_catalogue(root / CATALOGUE)
    dead = [key for key, entry in entries.items()
            if not (key in messages or entry.built_in or key[0] == BY_ID and key[1] in words)]
    entries = {key: Entry() for key in messages} | entries
    for key in dead:
        del entries[key]
    if update:
        write_catalogue(root / CATALOGUE, entries)
    faults = [] if update else [f"{CATALOGUE}: in no source: {quoted(key[1])}" for key in dead]
    for key, entry in entries.items():
        if fault := fault_of(key[1], entry.chinese):
            faults.append(f"{messages.get(key, CATALOGUE)}: {fault}: {quoted(key[1])}")
    return faults


if __name__ == "__main__":
    if sys.argv[1:] not in ([], ["--update"]):
        sys.exit(__doc__)
    sys.exit("\n".join(check(ROOT, update=len(sys.argv) > 1)) or 0)
