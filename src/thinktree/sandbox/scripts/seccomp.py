"""A filter for the system calls that Landlock does not govern. Each is refused, or left to the supervisor."""

import errno
import os
import struct

MACHINES = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}  # as the kernel marks their calls

# The number of each call on those machines, or -1 where there is no such call
_TABLE = """
    add_key 248 217  bpf 321 280  chmod 90 -1  chown 92 -1  clone 56 220  clone3 435 435  fanotify_init 300 262
    fchmod 91 52  fchmodat 268 53  fchmodat2 452 452  fchown 93 55  fchownat 260 54  fcntl 72 25  fork 57 -1
    fremovexattr 199 16  fsetxattr 190 7  futimesat 261 -1  io_uring_setup 425 425  ioctl 16 29  ioprio_set 251 30
    keyctl 250 219  kill 62 129  lchown 94 -1  lremovexattr 198 15  lsetxattr 189 6  migrate_pages 256 238
    move_pages 279 239  mq_open 240 180  mq_unlink 241 181  msgctl 71 187  msgget 68 186  msgrcv 70 188
    openat 257 56
    msgsnd 69 189  perf_event_open 298 241  pidfd_getfd 438 438  pidfd_send_signal 424 424  prlimit64 302 261
    process_vm_readv 310 270  process_vm_writev 311 271  ptrace 101 117  removexattr 197 14  request_key 249 218
    rt_sigqueueinfo 129 138  rt_tgsigqueueinfo 297 240  sched_setaffinity 203 122  sched_setattr 314 274
    sched_setparam 142 118  sched_setscheduler 144 119  seccomp 317 277  semctl 66 191  semget 64 190  semop 65 193
    semtimedop 220 192  setns 308 268  setpgid 109 154  setpriority 141 140  setsid 112 157  setxattr 188 5
    shmat 30 196  shmctl 31 195  shmget 29 194  socket 41 198  socketpair 53 199  syslog 103 116  tgkill 234 131
    tkill 200 130  unshare 272 97  userfaultfd 323 282  utime 132 -1  utimensat 280 88  utimes 235 -1  vfork 58 -1
"""
_NEWEST = 452  # we have not reviewed later calls, so they do not exist

_ON_FILES = "chmod fchmod fchmodat fchmodat2 chown lchown fchown fchownat utimensat"
_SIGNALS = "kill tkill tgkill rt_sigqueueinfo rt_tgsigqueueinfo"
_ON_PROCESSES = "prlimit64 sched_setaffinity sched_setattr sched_setparam sched_setscheduler"
FORKS = "clone clone3 fork vfork"

_REFUSED = {
    errno.EPERM: "ptrace process_vm_readv process_vm_writev pidfd_getfd migrate_pages move_pages ioprio_set unshare "
    "setns bpf perf_event_open userfaultfd fanotify_init syslog add_key request_key keyctl mq_open mq_unlink "
    "msgctl msgget msgrcv msgsnd semctl semget semop semtimedop shmat shmctl shmget",
    errno.ENOSYS: "io_uring_setup pidfd_send_signal utime utimes futimesat",  # programs then use another call
    errno.EOPNOTSUPP: "setxattr lsetxattr fsetxattr removexattr lremovexattr fremovexattr",
    0: "setsid setpgid",  # these seem to work and do nothing, so that all processes end with their group
}

_ALLOW, _ASK, _ERROR = 0x7FFF0000, 0x7FC00000, 0x00050000
_LOAD, _AND, _IF_EQUAL, _IF_ABOVE, _RETURN = 0x20, 0x54, 0x15, 0x25, 0x06
_NUMBER, _MACHINE, _ARGUMENTS = 0, 4, 16  # offsets in struct seccomp_data

NEW_LISTENER = 8
_UNIX, _INTERNET, _STREAMS = [1], [2, 10, 16], [1, 5]
_SIGNAL_LATER = [8, 15, 1024]  # F_SETOWN, F_SETOWN_EX and F_SETLEASE
_TERMINAL, _INTERFACES = 0x5400, 0x8910  # families of ioctl; others can change a file that is open only for reading


def numbers() -> dict[str, int]:
    words = _TABLE.split()
    column = 1 + list(MACHINES).index(os.uname().machine)
    return {name: int(number) for name, number in zip(words[::3], words[column::3], strict=True) if number != "-1"}


def program(network: bool, unix_sockets: bool, count_forks: bool, own_proc: bool) -> bytes:
    """The filter, in classic BPF."""
    rules = {name: _step(_RETURN, _ERROR | code) for code, names in _REFUSED.items() for name in names.split()}
    asked = [_ON_FILES, _SIGNALS, "setpriority", FORKS if count_forks else ""]
    rules |= dict.fromkeys(" ".join(asked).split(), _step(_RETURN, _ASK))
    rules |= dict.fromkeys(_ON_PROCESSES.split(), _when(0, [0], _ALLOW) + _step(_RETURN, _ASK))

    denied = _ERROR | errno.EACCES
    rules["socket"] = _when(0, _UNIX, _ALLOW if unix_sockets else denied)
    rules["socket"] += _when(0, _INTERNET, _ALLOW) if network else b""
    rules["socket"] += _step(_RETURN, _ERROR | errno.ENETUNREACH)
    # One of a pair of datagram sockets can still send to any other socket.
    rules["socketpair"] = _when(1, _STREAMS, _ALLOW, mask=0xF) + _step(_RETURN, denied)
    if own_proc:  # the flags with which runtimes read /proc/self
        rules["openat"] = _when(2, [os.O_RDONLY, os.O_RDONLY | os.O_CLOEXEC], _ASK) + _step(_RETURN, _ALLOW)
    rules["fcntl"] = _when(1, _SIGNAL_LATER, denied) + _step(_RETURN, _ALLOW)
    rules["ioctl"] = _when(1, [_TERMINAL], _ALLOW, mask=0xFF00) + _when(1, [_INTERFACES], _ALLOW, mask=0xFFF0)
    rules["ioctl"] += _step(_RETURN, _ERROR | errno.ENOTTY)
    rules["seccomp"] = _when(1, [NEW_LISTENER], denied, mask=NEW_LISTENER) + _step(_RETURN, _ALLOW)

    unknown = _step(_RETURN, _ERROR | errno.ENOSYS)
    code = _step(_LOAD, _MACHINE) + _step(_IF_EQUAL, MACHINES[os.uname().machine], then_skip=1) + unknown
    code += _step(_LOAD, _NUMBER) + _step(_IF_ABOVE, _NEWEST, else_skip=1) + unknown
    for name, number in numbers().items():
        if name in rules:
            code += _step(_IF_EQUAL, number, else_skip=len(rules[name]) // 8) + rules[name]
    return code + _step(_RETURN, _ALLOW)


def _when(argument: int, values: list[int], action: int, mask: int = 0xFFFFFFFF) -> bytes:
    code = _step(_LOAD, _ARGUMENTS + 8 * argument) + _step(_AND, mask)
    for value in values:
        code += _step(_IF_EQUAL, value, else_skip=1) + _step(_RETURN, action)
    return code


def _step(operation: int, value: int, then_skip: int = 0, else_skip: int = 0) -> bytes:
    return struct.pack("HBBI", operation, then_skip, else_skip, value)
