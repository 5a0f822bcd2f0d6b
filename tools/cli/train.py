from nctr.tools.cli.groups import verb

command = verb("train", "Train a recognizer and write its bundle.", ("hrrp", "ir", "isar"))
