from toolpane.cli import main

main()
