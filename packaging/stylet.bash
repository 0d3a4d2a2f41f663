# shellcheck shell=bash
# Commands, options and formats are read from the command's own messages, so they are those of the installed version.
_stylet() {
	local stylet=$1 word=$2 previous=$3 command=${COMP_WORDS[1]} choices=
	[[ $previous != = ]] || previous=${COMP_WORDS[COMP_CWORD - 2]}
	[[ $word != = ]] || word=
	if [[ " ${COMP_WORDS[*]:0:COMP_CWORD} " == *" -- "* ]]; then
		[[ $previous != -- || $word == */* ]] || choices=$(compgen -c -- "$word")
	elif ((COMP_CWORD == 1)); then
		choices="--help --version $("$stylet" --help | awk '/^  [a-z]/ { print $1 }')"
	elif [[ $word == -* ]]; then
		choices="--help $("$stylet" "$command" --help 2>/dev/null | grep -E '^ +-' | sed -E 's/-\[no_\](\w+)/-\1 -no_\1/' |
			grep -oE -- ' --?[a-zA-Z][-a-z_]*')"
	elif [[ $previous == --format ]]; then
		choices=$("$stylet" "$command" --format '' 2>&1 | sed -nE 's/, not .*|;.*//; s/,| or//g; s/.*must be //p')
	elif [[ $previous == --engine ]]; then
		choices="patch cache"
	elif [[ $previous == service ]]; then
		choices="start spawn stop status"
	elif [[ $previous == -[px] || $previous == detach || $previous == nudge ]]; then
		choices=$(cd /proc && echo [0-9]*)
	fi
	mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word" | sort -u)
}
complete -o default -F _stylet stylet
