from aotc.cli import main

main(prog_name="aotc")
