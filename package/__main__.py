from nctr.tools.cli import main

main()
