from nctr.tools.cli.groups import LazyGroup, of_recognizers

command = LazyGroup("train", help="Train a recognizer and write its bundle.", find=lambda: of_recognizers("train"))
