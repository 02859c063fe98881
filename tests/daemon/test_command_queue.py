"""Calls from other threads into the main loop."""

import threading
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import pytest

from monitor.daemon.command_queue import CommandQueue, QueueBusyError
from testing.polling import wait_until


def run_through_queue(command):
    command_queue = CommandQueue()
    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(command_queue.submit_and_wait, command)
        wait_until(lambda: command_queue.has_pending_commands)
        command_queue.run_next_command()
        return future.result()


def test_queue_runs_command_on_main_loop_thread():
    assert run_through_queue(threading.get_ident) == threading.get_ident()


def test_queue_propagates_exception_to_caller():
    with pytest.raises(ZeroDivisionError):
        run_through_queue(lambda: 1 / 0)


def test_queue_never_runs_timed_out_command():
    command_queue = CommandQueue()
    command = Mock()
    with pytest.raises(QueueBusyError):
        command_queue.submit_and_wait(command, timeout_s=0.01)
    command_queue.run_next_command()
    command.assert_not_called()
