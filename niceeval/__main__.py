from niceeval.cli import main

main()
