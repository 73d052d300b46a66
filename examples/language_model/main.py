"""Continues a text with a Llama or GPT-2 model. Python downloads and tokenises; all arithmetic is in main.cpp."""

import argparse
import os
import signal
import subprocess
import sys
from collections.abc import Iterable, Iterator

from tokenizers import Tokenizer

from examples.support.models import model_folder
from examples.support.output import checked_output
from examples.support.tokenizer import load_tokenizer


def pieces(tokenizer: Tokenizer, prompt: list[int], tokens: Iterable[int]) -> Iterator[str]:
    """The text of `tokens` as they come. A token may end inside a character, whose bytes then wait for the rest."""
    ids = list(prompt)  # some tokenizers drop the space before a text's first word, so the prompt is decoded too
    text = tokenizer.decode(ids)
    shown = len(text)
    for token in tokens:
        ids.append(token)
        text = tokenizer.decode(ids)
        whole = len(text.rstrip("\N{REPLACEMENT CHARACTER}"))
        yield text[shown:whole]
        shown = max(shown, whole)
    yield text[shown:]


def main() -> None:
    parser = argparse.ArgumentParser(prog="examples/run language_model", description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", metavar="NAME_OR_FOLDER")
    parser.add_argument("--prompt", default="A lighthouse helps sailors because", metavar="TEXT", help="as raw text")
    parser.add_argument("--tokens", type=int, default=64, metavar="N", help="stop after N, or at the end of the text")
    parser.add_argument("--threads", type=int, metavar="N", help="one for each core by default")
    arguments = parser.parse_args()

    folder = model_folder(arguments.model)
    tokenizer = load_tokenizer(folder)
    try:
        prompt = tokenizer.encode(arguments.prompt.encode().decode()).ids
    except UnicodeError:
        parser.error("--prompt must be valid UTF-8")
    if not prompt:
        parser.error("--prompt must hold at least one token")

    command = [os.environ["POSENC_PROGRAM"], f"--model={folder}", f"--tokens={arguments.tokens}"]
    if arguments.threads is not None:
        command.append(f"--threads={arguments.threads}")
    command += ["--ids", *map(str, prompt)]
    # The program's few lines on stderr wait, so that they do not land in the middle of the text.
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as program:
        assert program.stdout and program.stderr
        ending = ""
        for piece in filter(None, pieces(tokenizer, prompt, map(int, program.stdout))):
            print(piece, end="", flush=True)
            ending = "\n"
        print(end=ending, flush=True)
        sys.stderr.write(program.stderr.read())
    if program.returncode < 0:
        sys.exit(f"the decoder was stopped: {signal.strsignal(-program.returncode)}")
    sys.exit(program.returncode)


if __name__ == "__main__":
    # Ctrl-C and a closed pipe end it quietly, as they do a C++ program.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    with checked_output("language_model"):
        try:
            main()
        except BrokenPipeError:
            os._exit(128 + signal.SIGPIPE)
