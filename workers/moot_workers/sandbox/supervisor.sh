# Moot's supervisor: process 1 of every sandbox, in POSIX sh so that any image can run it.
#
# stdin:  a line of paths to remove, as a printf format; a line with a length; a tar archive of that length
# stdout: the command's output
# stderr: the report, which `session.py` reads
# While the command runs, stdin and stderr carry the frames of its doors, if it has any.
command=$1 lifetime=$2 tasks=$3 files=$4 keep=$5 path=$6 doors=$7

# The worker enforces the deadline. This ends the command when the worker is frozen or dead.
(sleep "$lifetime" && kill -9 -1) <&- >&- 2>&- &

# Whatever changes after this returns has a later ctime than the mark, however coarse the clock.
mark() {
    [ "$keep" != nothing ] && find /moot -prune -cnewer /moot >/dev/null 2>&1 || return 0
    echo >/moot/mark
    until [ /moot/tick -nt /moot/mark ]; do echo >/moot/tick; done
}

umask 022
cd /work && read -r removals && read -r length || exit
[ "$keep" = entries ] && mark
[ -z "$removals" ] || printf "$removals" | xargs -0 rm -rf -- || exit
head -c "$length" | tar -xof - -C / || exit
[ "$keep" = folders ] && mark
if [ -n "$doors" ] && ! PATH="$path:$PATH" python3 -ISB /moot/relay.py $doors >&2; then
    echo "its door needs Python 3.7 or newer in the image" >&2
    exit 1
fi

printf '\0started\n' >&2 || exit
exec 3>&2 2>/dev/null </dev/null
(
    [ "$tasks" = 0 ] || ulimit -u "$tasks" || ulimit -p "$tasks" || exit
    ulimit -c 0
    export PATH="$path:$PATH" PYTHONPATH="/moot/python${PYTHONPATH:+:$PYTHONPATH}"
    . /moot/variables
    exec /bin/sh -c -- "$command" 2>&1 3>&-
)
code=$?

# Only built-ins until the rest is dead: there may be no room for another process.
set -- /proc/[0-9]*/task/*
kill -9 -1
read -r _ _ _ _ born </proc/loadavg
report="code=$code alive=$# born=$born"
for file in memory.events memory/memory.oom_control pids.events pids/pids.events; do
    [ -r "/sys/fs/cgroup/$file" ] || continue
    while read -r key count; do report="$report ${file##*/}.$key=$count"; done <"/sys/fs/cgroup/$file"
done
wait
# A shell reaps orphans only while it waits for a child of its own.
while set -- /proc/[0-9]* && [ "$#" -gt 1 ]; do (:); done
set -- $(stat -f -c '%a %c %d' /work /tmp /var/tmp /dev/shm)
while [ "$#" -ge 3 ]; do
    [ "$1" = 0 ] || [ "$3" = 0 ] || [ "$(($2 - $3))" -gt "$files" ] && report="$report full=1"
    shift 3
done
[ -z "$doors" ] || echo >&3 # ends a frame that was cut short
echo "$report" >&3
[ "$keep" = nothing ] && exit

# Every path, an empty one, and an archive with at least what changed. A folder that was renamed keeps the
# ctimes inside it, so it goes whole, except on an overlay, where the snapshot's folders cannot be renamed.
chmod u+rwx /work
find . \( -type d ! -perm -500 -o -type f ! -perm -400 \) -exec chmod u+rX {} \; -print0 -o -print0 >&3 || exit
printf '\0' >&3
if [ ! -e /moot/mark ]; then
    tar -cf - .
elif [ "$keep" = entries ]; then
    find . -cnewer /moot/mark -print0 | tar -cf - --no-recursion --null -T -
else
    find . -mindepth 1 -cnewer /moot/mark -prune -print0 | tar -cf - --null -T -
fi >&3 && echo saved >&3
