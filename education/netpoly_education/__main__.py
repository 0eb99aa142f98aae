from netpoly_education.cli import main

main()
