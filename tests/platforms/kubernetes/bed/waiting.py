import time

BOUND = 180  # seconds for any wait; a crowded machine can take a minute to start a process


def wait_until(condition, what="the condition", seconds=BOUND):
    """Returns the condition's first true value."""
    deadline, pause = time.monotonic() + seconds, 0.02
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}")
        time.sleep(pause)
        pause = min(pause * 1.3, 0.5)
    return value
