from kgtutor.cli import main

main()
