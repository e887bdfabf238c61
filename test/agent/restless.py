"""Two processes take turns to change the working directory at random, one system call or one store at a time.

After each step they append a digest of the whole directory to a log. So the log lists every state that the disk had.
"""
import hashlib, mmap, os, random, stat, sys, time, zlib

seed, log = int(sys.argv[1]), open(sys.argv[2], "a", buffering=1)
DIRECTORIES = ["a", "b", "a/c", "b/c"]
FILES = [f"{where}{name}" for where in ["", "a/", "b/", "a/c/"] for name in "xyz"]
maps = []


def lines(directory, first_names):
    for name in sorted(os.listdir(directory or ".")):
        path = directory + name
        status = os.lstat(path)
        if stat.S_ISDIR(status.st_mode):
            yield f"{path} dir"
            yield from lines(path + "/", first_names)
        elif stat.S_ISLNK(status.st_mode):
            yield f"{path} symlink {os.readlink(path)}"
        elif first_names.setdefault(status.st_ino, path) != path:
            yield f"{path} hardlink {first_names[status.st_ino]}"
        else:
            with open(path, "rb") as file:
                yield f"{path} file {status.st_mode & 0o777} {zlib.crc32(file.read())}"


def with_file(path, action):
    fd = os.open(path, os.O_RDWR | os.O_NOFOLLOW)
    try:
        action(fd)
    finally:
        os.close(fd)


def store():
    if maps:
        mapped = random.choice(maps)
        mapped[random.randrange(max(1, min(mapped.size(), len(mapped))))] = random.randrange(256) if mapped.size() else None


def step():
    one, other = random.sample(FILES, 2)
    random.choice([
        lambda: os.close(os.open(one, os.O_CREAT | os.O_EXCL)),
        lambda: os.close(os.open(one, os.O_CREAT | os.O_EXCL)),
        lambda: with_file(one, lambda fd: os.pwrite(fd, random.randbytes(8), 8 * random.randrange(1000))),
        lambda: with_file(one, lambda fd: os.ftruncate(fd, random.randrange(9000))),
        lambda: with_file(one, lambda fd: maps.append(mmap.mmap(fd, 0))),
        lambda: len(maps) > 3 and maps.pop(0).close(),
        store, store, store, store,
        lambda: os.rename(one, other),
        lambda: os.rename(*random.sample(DIRECTORIES, 2)),
        lambda: "--no-links" in sys.argv or os.path.islink(one) or os.link(one, other),
        lambda: os.unlink(one),
        lambda: random.random() < 0.2 and os.symlink("nowhere", one),
        lambda: os.chmod(one, random.choice([0o600, 0o644, 0o755])),
        lambda: os.mkdir(random.choice(DIRECTORIES)),
        lambda: os.rmdir(random.choice(DIRECTORIES)),
    ])()


def record():
    print(hashlib.md5("\n".join(lines("", {})).encode()).hexdigest(), file=log)


record()
print("ready", flush=True)
pipes = [os.pipe(), os.pipe()]
me = int(os.fork() == 0)
random.seed(2 * seed + me)
if me:
    os.write(pipes[0][1], b".")
while os.read(pipes[me][0], 1):
    try:
        step()
    except (OSError, TypeError, ValueError):
        pass
    record()
    # Lulls of every length, so that some saves need no pause and others are disturbed at the last moment.
    if random.random() < 0.02:
        time.sleep(random.random() * 0.04)
    os.write(pipes[1 - me][1], b".")
