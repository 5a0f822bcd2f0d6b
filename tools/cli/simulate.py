from nctr.tools.cli.groups import verb

command = verb("simulate", "Write a labelled data set for a recognizer, or a scene.", ("hrrp", "ir", "isar", "scene"))
