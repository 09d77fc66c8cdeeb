from dtypematrix.cli import main

main()
