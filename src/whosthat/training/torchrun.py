"""torchrun, except that it ends with the stage that started it, and its workers with it."""

from torch.distributed.run import main

from whosthat.machine import exit_with_parent

if __name__ == "__main__":
    exit_with_parent()
    main()
