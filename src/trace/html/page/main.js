// The header and the search box, and what starts the page.

/** @param {PageData} data @param {Profile} profile */
function showFacts({ trace, functionsLeftOut }, profile) {
	const command = trace.command || "(no process)";
	document.title = `${command} · Stylet`;
	setText("#command", command);
	const facts = [
		trace.samplePeriod ? ["Samples", formatCount(trace.samples)] : ["Calls", formatCount(trace.calls)],
		["Duration", formatDuration(trace.duration)],
		["Time in calls", trace.entriesOnly ? "not recorded" : formatDuration(profile.time)],
		["Functions", formatCount(profile.functions.length + functionsLeftOut)],
		["Threads", formatCount(trace.threads)],
		["Processes", formatCount(trace.processes)],
	];
	if (trace.calls)
		facts.push(["Recorded", new Date(trace.startedMs).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short" })]);
	lookUp("#facts", HTMLElement).append(...facts.map(([name, value]) => make("div", make("dt", name), make("dd", value))));
	setText("#filters", present([
		trace.entriesOnly && "Only entries were recorded, so calls have neither durations nor callers.",
		trace.samplePeriod && `Sampled every ${formatDuration(trace.samplePeriod)} of CPU time: times are estimates, ` +
			"and a call stands for a run of samples.",
		trace.filtered && `The depth limit or the least duration left out ${counted(trace.filtered, "call")}.`,
		trace.overwritten && `The flight recorder kept only the end, without ${counted(trace.overwritten, "earlier call")}.`,
	]).join(" "));
}

/** @param {TraceFacts} trace */
function showWarnings(trace) {
	const warnings = present([
		trace.lost && `Lost while recording: ${counted(trace.lost, "call")}, ` +
			`${formatShare(trace.lost, trace.lost + trace.calls)} of all`,
		...trace.problems,
		...trace.losses.map(([reason, count]) => `${reason}: ${formatCount(count)}`),
		trace.remarksLeftOut && `and ${formatCount(trace.remarksLeftOut)} more, which \`stylet info\` lists`,
	]);
	lookUp("#warnings", HTMLElement).hidden = trace.isComplete && !warnings.length;
	setText("#warnings-title", `${trace.isComplete ? "The recording missed something" : "The file is incomplete"},` +
		" so counts and times may be too low.");
	lookUp("#warnings-list", HTMLElement).append(...warnings.map((warning) => make("li", warning)));
}

/** @param {Profile} profile */
function showLegend(profile) {
	lookUp("#legend", HTMLElement).replaceChildren(...profile.modules.slice(0, MODULE_HUES.length).map((name, index) => {
		const swatch = make("i");
		swatch.style.background = profile.moduleColour(index);
		return make("li", swatch, name);
	}));
}

/** @param {Profile} profile @param {FlameGraph} flame */
function describeMatches(profile, flame) {
	const { picked, found } = profile;
	const matches = picked ? [picked] : found && [...found];
	if (!matches)
		return "";
	if (!matches.length)
		return "No function matches";
	const calls = counted(matches.reduce((sum, fn) => sum + fn.calls, 0), "call");
	const what = `${picked ? picked.name : counted(matches.length, "function")}: ${calls}`;
	// One function's time is known whatever the tree has merged.
	if (matches.length === 1 && flame.measure === "time")
		return `${what}, ${formatShare(matches[0].total, profile.time)} of the time`;
	return `${what}, ${flame.isExact ? "" : "at least "}${formatShare(flame.matchedWidth(), flame.root.value)}` +
		(flame.measure === "time" ? " of the time" : " of all calls with their callees");
}

/** @param {Profile} profile @param {FlameGraph} flame */
function connectSearch(profile, flame) {
	const box = lookUp("#search", HTMLInputElement);
	const search = () => {
		try {
			profile.search(box.value);
		} catch (error) {
			if (!(error instanceof SyntaxError))
				throw error;
			setText("#matches", error.message);
		}
	};
	const clear = makeButton("#clear", () => {
		if (!profile.picked)
			box.value = "";
		box.focus({ preventScroll: true });
		search();
	});
	box.addEventListener("input", search);
	profile.listeners.push(() => {
		setText("#matches", describeMatches(profile, flame));
		clear.hidden = !profile.picked && !profile.found;
	});
	document.addEventListener("keydown", (event) => {
		if (event.key === "/" && !(event.target instanceof HTMLInputElement)) {
			event.preventDefault();
			box.focus({ preventScroll: true });
			box.select();
		}
	});
}

document.addEventListener("DOMContentLoaded", () => {
	/** @type {PageData} */
	const data = JSON.parse(lookUp("#data", HTMLScriptElement).text);
	const profile = new Profile(data);
	showFacts(data, profile);
	showWarnings(data.trace);
	showLegend(profile);
	DARK.addEventListener("change", () => showLegend(profile));
	connectSearch(profile, new FlameGraph(data, profile));
	new Timeline(data, profile);
	new FunctionTable(data, profile);
});
