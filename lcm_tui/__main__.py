from lcm_tui.cli import main

main(prog_name="lcm-tui")
