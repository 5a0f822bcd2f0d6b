from nctr.tools.cli.groups import RECOGNIZERS, verb

command = verb("train", "Train a recognizer and write its bundle.", RECOGNIZERS)
