// Each thread's calls over time, in a lane of its own. ../timeline.h says what a span stands for.

/**
 * @typedef {{thread: ThreadData, title: string, rows: Span[][], top: number, isFolded: boolean}} Lane
 * @typedef {{lane: Lane, row: number, start: number, end: number, fn: Fn | undefined, kind: number, calls: number,
 *            busy: number}} Span
 */

// By enum span_kind.
const SPAN_ENDINGS = ["", "ended by an exception or longjmp", "still open at the end", "cut by a gap in the trace",
	"the thread left for another stack", "its exit was not recorded"];
const SPAN_RUN = SPAN_ENDINGS.length;
const LANE_HEADING = ROW + 2;
const LANE_GAP = 4;
const FOLDED_HEIGHT = 36;
const MOST_UNFOLDED_LANES = 2;
const NARROWEST_VIEW_NS = 20;

/** @type {{left(row: Span[], time: number): number}} */
const SPANS_BY_END = d3.bisector((span) => span.end);

class Timeline {
	/** @param {PageData} data @param {Profile} profile */
	constructor(data, profile) {
		this.profile = profile;
		this.duration = Math.max(data.trace.duration, 1);
		const { threads } = data.timeline;
		this.lanes = threads.map((thread) => this.makeLane(thread, data));
		this.shown = this.lanes;
		/** @type {Span | undefined} */
		this.cursor = undefined;
		this.contentHeight = this.zoomWidth = 0;
		this.scale = d3.scaleLinear().domain([0, this.duration]);
		/** @type {Chart<Span | Lane>} */
		this.chart = new Chart("#timeline", profile, this);
		this.surface = d3.select(this.chart.canvas);
		// A plain wheel is left to scroll.
		this.zoom = d3.zoom().clickDistance(3).scaleExtent([1, Math.max(this.duration / NARROWEST_VIEW_NS, 1)])
			.filter(() => (d3.event.type === "wheel" ? d3.event.ctrlKey || d3.event.metaKey : !d3.event.button))
			.on("zoom", () => this.follow());
		this.surface.call(this.zoom).on("dblclick.zoom", null);

		makeButton("#timeline-in", () => this.zoom.scaleBy(this.surface, 2));
		makeButton("#timeline-out", () => this.zoom.scaleBy(this.surface, 0.5));
		makeButton("#timeline-reset", () => this.show(0, this.duration));
		const filter = lookUp("#thread-filter", HTMLInputElement);
		filter.hidden = threads.length < 2;
		filter.addEventListener("input", () => {
			this.shown = this.lanes.filter((lane) => lane.title.toLowerCase().includes(filter.value.toLowerCase()));
			this.cursor = undefined;
			this.stack();
		});
		this.stack();
		this.explain(data.timeline);
	}

	/** @param {ThreadData} thread @param {PageData} data */
	makeLane(thread, data) {
		const name = thread.name || thread.program;
		const process = data.trace.processes > 1 ? ` (${thread.program}, process ${thread.pid})` : "";
		const isFolded = data.timeline.threads.length > MOST_UNFOLDED_LANES;
		/** @type {Lane} */
		const lane = { thread, title: `${name} ${thread.tid}${process}`, rows: [], top: 0, isFolded };
		let end = 0;
		for (const [row, advance, duration, fn, kind = 0, calls = 0, busy = duration] of thread.spans) {
			end += advance;
			while (lane.rows.length <= row)
				lane.rows.push([]);
			lane.rows[row].push({ lane, row, start: end - duration, end, fn: this.profile.functions[fn], kind, calls, busy });
		}
		return lane;
	}

	/** @param {PageData["timeline"]} timeline */
	explain({ grain, mostRows, isTooDeep, threadsLeftOut, threads }) {
		setText("#timeline-note", present([
			grain && `Calls shorter than ${formatDuration(grain)} are merged with their neighbours and hide their callees.` +
				" A merged box has the colour of its longest call, is filled as far as its calls cover it, and is found" +
				" by that call's name alone.",
			isTooDeep && `Calls more than ${mostRows} deep are counted in the last row, but not drawn.`,
			threadsLeftOut && `Only the ${formatCount(threads.length)} threads with the most calls are here;` +
				` the other ${formatCount(threadsLeftOut)} count in the flame graph and the table.`,
		]).join(" "));
	}

	/** @param {Lane} lane */
	rowHeight(lane) {
		return lane.isFolded ? Math.min(FOLDED_HEIGHT / lane.rows.length, ROW) : ROW;
	}

	/** @param {Lane} lane @param {number} row */
	rowTop(lane, row) {
		return lane.top + LANE_HEADING + row * this.rowHeight(lane);
	}

	stack() {
		this.contentHeight = 0;
		for (const lane of this.shown) {
			lane.top = this.contentHeight;
			this.contentHeight = Math.ceil(this.rowTop(lane, lane.rows.length)) + LANE_GAP;
		}
		this.chart.redraw();
	}

	height() {
		return Math.max(this.contentHeight, ROW);
	}

	follow() {
		const whole = d3.scaleLinear().domain([0, this.duration]).range([0, this.zoomWidth]);
		this.scale = d3.zoomTransform(this.chart.canvas).rescaleX(whole);
		this.chart.redraw();
	}

	/** @param {number} from @param {number} to */
	show(from, to) {
		const length = Math.min(Math.max(to - from, NARROWEST_VIEW_NS), this.duration);
		const start = Math.max(Math.min((from + to - length) / 2, this.duration - length), 0);
		const width = (this.zoomWidth = this.chart.width);
		this.zoom.extent([[0, 0], [width, 1]]).translateExtent([[0, 0], [width, 1]]);
		this.zoom.transform(this.surface,
			d3.zoomIdentity.scale(this.duration / length).translate((-start / this.duration) * width, 0));
	}

	draw() {
		const { chart, cursor } = this;
		if (chart.width !== this.zoomWidth)
			this.show(...this.scale.domain());
		this.drawAxis();
		for (const lane of this.shown)
			if (lane.top < chart.bottom && this.rowTop(lane, lane.rows.length) > chart.top)
				this.drawLane(lane);
		if (!this.shown.length)
			chart.label(this.lanes.length ? "No thread matches." : "No calls.", 4, 0, chart.width, chart.theme.soft);
		if (cursor)
			chart.cursor(this.scale(cursor.start), this.scale(cursor.end), this.rowTop(cursor.lane, cursor.row),
				this.rowHeight(cursor.lane));
	}

	drawAxis() {
		const { scale, chart } = this;
		const [from, to] = scale.domain();
		const all = scale.ticks(Math.max(chart.width / 130, 2));
		const ticks = all.filter((time) => Number.isInteger(time) && scale(time) > 30 && scale(time) < chart.width - 30);
		const step = all.length > 1 ? all[1] - all[0] : to - from;
		d3.select(lookUp("#timeline-axis g", SVGElement)).attr("transform", "translate(0,21)")
			.call(d3.axisTop(scale).tickValues(ticks).tickSize(4).tickFormat((time) => formatMoment(time, step, to)));
		chart.pen.fillStyle = chart.theme.band;
		for (const time of ticks)
			chart.pen.fillRect(Math.round(scale(time)), chart.top, 1, chart.bottom - chart.top);
		const [first, last] = [Math.max(from, 0), to].map((time) => formatMoment(time, (to - from) / 100, to));
		const range = lookUp("#timeline-range", HTMLElement);
		// It is a live region, so the same text again would be read out again.
		if (range.textContent !== `${first} to ${last}`)
			range.textContent = `${first} to ${last}`;
	}

	/** @param {Lane} lane */
	drawLane(lane) {
		const { chart, scale } = this;
		const [from, to] = scale.domain();
		const height = this.rowHeight(lane);
		chart.pen.fillStyle = chart.theme.band;
		chart.pen.fillRect(0, lane.top, chart.width, ROW);
		chart.label(`${lane.isFolded ? "▸" : "▾"} ${lane.title} · ${counted(lane.thread.calls, "call")}`, 4, lane.top,
			chart.width - 8, chart.theme.ink);
		lane.rows.forEach((row, index) => {
			const y = this.rowTop(lane, index);
			if (y > chart.bottom || y + height < chart.top)
				return;
			// Of the spans within one pixel, the first is drawn, and the first that matches the search.
			const drawnTo = { dimmed: -Infinity, bright: -Infinity };
			for (let i = SPANS_BY_END.left(row, from); i < row.length && row[i].start <= to; i++) {
				const span = row[i];
				const [left, right] = [scale(span.start), scale(span.end)];
				const shade = this.profile.isDimmed(span.fn) ? "dimmed" : "bright";
				if (right < Math.max(drawnTo[shade], drawnTo.bright))
					continue;
				drawnTo[shade] = Math.max(right, left + 0.75);
				const filled = span.end > span.start ? span.busy / (span.end - span.start) : 1;
				chart.box(left, right, y, height, span.fn, right - left > ROW ? this.title(span) : "", { filled });
			}
		});
	}

	/**
	 * The one that is open at the time, or else the nearest.
	 * @param {Span[]} row @param {number} time
	 */
	nearest(row, time) {
		const index = Math.min(SPANS_BY_END.left(row, time), row.length - 1);
		return index > 0 && time - row[index - 1].end < row[index].start - time ? row[index - 1] : row[index];
	}

	/** @param {number} x @param {number} y */
	itemAt(x, y) {
		const lane = this.shown.find((each) => y >= each.top && y < this.rowTop(each, each.rows.length));
		if (!lane || y < this.rowTop(lane, 0))
			return lane;
		const row = lane.rows[Math.floor((y - this.rowTop(lane, 0)) / this.rowHeight(lane))];
		const span = row && this.nearest(row, this.scale.invert(x));
		return span && x > this.scale(span.start) - 2 && x < this.scale(span.end) + 2 ? span : undefined;
	}

	/** @param {Span} span */
	title(span) {
		return span.kind === SPAN_RUN ? `${counted(span.calls, "call")}, merged` : span.fn?.name ?? UNLISTED;
	}

	/** @param {Span | Lane} item */
	describe(item) {
		if ("rows" in item)
			return [item.title, counted(item.thread.calls, "call"), item.isFolded ? "click to unfold" : "click to fold"];
		const length = item.end - item.start;
		const when = `${formatDuration(length)} from ${formatMoment(item.start, length / 100)}`;
		const facts = item.kind === SPAN_RUN
			? [when, `${formatDuration(item.busy)} of it in these calls`, `longest: ${item.fn?.name ?? UNLISTED}`]
			: [item.fn ? this.profile.modules[item.fn.module] : "", when, SPAN_ENDINGS[item.kind],
				item.calls && `${counted(item.calls, "call")} inside, not drawn`];
		return [this.title(item), ...present(facts), `thread ${item.lane.title}`];
	}

	/** @param {Span | Lane} item */
	activate(item) {
		if ("rows" in item) {
			item.isFolded = !item.isFolded;
			this.stack();
			return;
		}
		const margin = (item.end - item.start) / 8;
		this.show(item.start - margin, item.end + margin);
		this.moveTo(item);
	}

	/** @param {Span | undefined} span */
	moveTo(span) {
		if (!span)
			return;
		this.cursor = span;
		const [from, to] = this.scale.domain();
		const middle = (span.start + span.end) / 2;
		if (span.end < from || span.start > to)
			this.show(middle - (to - from) / 2, middle + (to - from) / 2);
		this.chart.reveal(this.rowTop(span.lane, span.row) - LANE_HEADING, LANE_HEADING + ROW);
		this.chart.announce(span);
	}

	/**
	 * In the row below or above, which may be the next thread's.
	 * @param {Span} span @param {1 | -1} direction
	 */
	neighbour(span, direction) {
		const [from, to] = this.scale.domain();
		const middle = (Math.max(span.start, from) + Math.min(span.end, to)) / 2;
		const nextLane = this.shown[this.shown.indexOf(span.lane) + direction];
		const nextRow = nextLane?.rows.at(direction < 0 && !nextLane.isFolded ? -1 : 0);
		const row = (!span.lane.isFolded && span.lane.rows[span.row + direction]) || nextRow;
		return row && this.nearest(row, middle);
	}

	/** @param {string} key */
	pressKey(key) {
		const { cursor } = this;
		if (["+", "=", "-"].includes(key))
			this.zoom.scaleBy(this.surface, key === "-" ? 0.5 : 2);
		else if (key === "Escape")
			this.show(0, this.duration);
		else if (!cursor && key.startsWith("Arrow"))
			this.moveTo(this.shown[0]?.rows[0]?.[0]);
		else
			return cursor !== undefined && this.pressKeyOn(cursor, key);
		return true;
	}

	/** @param {Span} span @param {string} key */
	pressKeyOn(span, key) {
		const row = span.lane.rows[span.row];
		if (key === "ArrowLeft" || key === "ArrowRight")
			this.moveTo(row[row.indexOf(span) + (key === "ArrowLeft" ? -1 : 1)]);
		else if (key === "ArrowUp" || key === "ArrowDown")
			this.moveTo(this.neighbour(span, key === "ArrowUp" ? -1 : 1));
		else if (key === "Enter" || key === " ")
			this.activate(key === " " ? span.lane : span);
		else if (key.toLowerCase() === "f")
			this.profile.pick(span.fn ?? null);
		else
			return false;
		return true;
	}
}
