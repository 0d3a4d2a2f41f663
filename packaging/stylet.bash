# shellcheck shell=bash
# Commands and options are read from --help, so they are those of the installed version.
_stylet() {
	local word=$2 previous=$3 choices=
	if [[ " ${COMP_WORDS[*]:0:COMP_CWORD} " == *" -- "* ]]; then
		[[ $previous != -- ]] || choices=$(compgen -c -- "$word")
	elif ((COMP_CWORD == 1)); then
		choices=$("$1" --help | awk '/^  [a-z]/ { print $1 }')
	elif [[ $word == -* ]]; then
		choices=$("$1" "${COMP_WORDS[1]}" --help 2>/dev/null | grep -E '^ +-' | sed -E 's/-\[no_\](\w+)/-\1 -no_\1/' |
			grep -oE -- ' --?[a-zA-Z][-a-z_]*')
	elif [[ $previous == -[px] || $previous == detach || $previous == nudge ]]; then
		choices=$(cd /proc && echo [0-9]*)
	fi
	mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word" | sort -u)
}
complete -o default -F _stylet stylet
