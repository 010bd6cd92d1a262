from jnovelty.commands import main

main(prog_name="jnovelty")
