from nctr.tools.cli.groups import RECOGNIZERS, verb

command = verb("simulate", "Write a labelled data set for a recognizer, or a scene.", (*RECOGNIZERS, "scene"))
