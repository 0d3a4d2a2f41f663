// The calling-context tree, with callers above their callees.

/**
 * `own` is what the box adds to the widths of its children.
 * @typedef {{title: string, fn: Fn | undefined, calls: number, own: {time: number, calls: number},
 *            children: Frame[]}} Frame
 * @typedef {d3.Node<Frame>} FrameNode
 */

const FUNCTION_DEEPER = -2;
const NARROWEST_BOX = 0.4;

class FlameGraph {
	/** @param {PageData} data @param {Profile} profile */
	constructor(data, profile) {
		this.profile = profile;
		this.root = d3.hierarchy(this.makeFrames(data.tree));
		this.zoomed = this.cursor = this.root;
		/** @type {FrameNode[]} */
		this.history = [];
		this.rowCount = 1;
		/** @type {"time" | "calls"} */
		this.measure = "time";
		/** @type {Chart<FrameNode>} */
		this.chart = new Chart("#flame", profile, this);
		this.backButton = makeButton("#flame-back", () => this.goBack());
		this.resetButton = makeButton("#flame-reset", () => this.activate(this.root));

		const choice = lookUp("#flame-measure", HTMLSelectElement);
		choice.value = profile.time ? "time" : "calls";
		choice.disabled = !profile.time;
		choice.addEventListener("change", () => this.measureBy(choice.value));
		this.measureBy(choice.value);

		const { mergedCalls, mergedTime, deeperCalls, mostDepth } = data.tree;
		this.isExact = !mergedCalls && !mergedTime && !deeperCalls && !data.functionsLeftOut;
		setText("#flame-note", present([
			mergedCalls && `The smallest branches (${counted(mergedCalls, "call")}, ${formatShare(mergedTime, profile.time)}` +
				" of the time) are merged into grey boxes, and may include calls that belong to a neighbouring box.",
			deeperCalls && `Calls more than ${formatCount(mostDepth)} deep (${formatCount(deeperCalls)} of them) are` +
				" summed up by function.",
		]).join(" "));
	}

	/**
	 * Returns the root.
	 * @param {PageData["tree"]} tree
	 */
	makeFrames({ nodes }) {
		/** @type {Frame[]} */
		const frames = [];
		for (const [parent, index, calls, time, mergedCalls = 0, mergedTime = 0] of nodes) {
			const fn = this.profile.functions[index];
			const title = fn?.name ?? (!frames.length ? "all" : index === FUNCTION_DEEPER ? "(deeper calls)" : UNLISTED);
			/** @type {Frame} */
			const frame = { title, fn, calls, own: { time, calls }, children: [] };
			if (mergedCalls || mergedTime)
				frame.children.push({ title: "(small branches, merged)", fn: undefined, calls: mergedCalls,
					own: { time: mergedTime, calls: mergedCalls }, children: [] });
			frames[parent]?.children.push(frame);
			frames.push(frame);
		}
		return frames[0];
	}

	/** @param {string} measure */
	measureBy(measure) {
		this.measure = measure === "time" ? "time" : "calls";
		d3.partition()(this.root.sum((frame) => frame.own[this.measure]).sort((a, b) => b.value - a.value));
		this.history = [];
		this.show(this.zoomed.value ? this.zoomed : this.root);
		this.profile.tellListeners();
	}

	/** The width of the boxes that are not dimmed, with no part counted twice. */
	matchedWidth() {
		let width = 0;
		const waiting = [this.root];
		for (let node; (node = waiting.pop());) {
			if (this.profile.isDimmed(node.data.fn))
				node.children?.forEach((child) => waiting.push(child));
			else
				width += node.value;
		}
		return width;
	}

	/** @param {FrameNode} node @returns {[number, number]} */
	edges(node) {
		const { x0, x1 } = this.zoomed;
		const scale = this.chart.width / (x1 - x0);
		return [(node.x0 - x0) * scale, (node.x1 - x0) * scale];
	}

	/**
	 * Visits the zoomed node and those below it that are wide enough to see.
	 * @param {(node: FrameNode) => void} visit
	 */
	eachVisible(visit) {
		const least = Math.max((this.zoomed.value * NARROWEST_BOX) / this.chart.width, 1);
		const waiting = [this.zoomed];
		for (let node; (node = waiting.pop());) {
			visit(node);
			for (const child of node.children ?? [])
				if (child.value >= least)
					waiting.push(child);
		}
	}

	// It never shrinks, so that zooming moves nothing else on the page.
	height() {
		this.rowCount = Math.max(this.rowCount, this.cursor.depth + 1);
		this.eachVisible((node) => (this.rowCount = Math.max(this.rowCount, node.depth + 1)));
		return this.rowCount * ROW;
	}

	draw() {
		const { chart } = this;
		/** @param {FrameNode} node @param {number} opacity */
		const drawNode = (node, opacity) => {
			const y = node.depth * ROW;
			if (y + ROW > chart.top && y < chart.bottom)
				chart.box(...this.edges(node), y, ROW, node.data.fn, node.data.title, { opacity });
		};
		for (const caller of this.zoomed.ancestors().slice(1))
			drawNode(caller, 0.45);
		this.eachVisible((node) => drawNode(node, 1));
		chart.cursor(...this.edges(this.cursor), this.cursor.depth * ROW, ROW);
	}

	/** @param {number} x @param {number} y */
	itemAt(x, y) {
		const depth = Math.floor(y / ROW);
		if (depth <= this.zoomed.depth)
			return this.zoomed.ancestors()[this.zoomed.depth - depth];
		/** @type {FrameNode | undefined} */
		let node = this.zoomed;
		while (node && node.depth < depth)
			node = node.children?.find((child) => x < this.edges(child)[1]);
		return node;
	}

	/** @param {FrameNode} node */
	describe(node) {
		const { title, fn, calls, own } = node.data;
		const byTime = this.measure === "time";
		const { zoomed, root } = this;
		return [title, ...present([
			fn ? this.profile.modules[fn.module] : "",
			(byTime ? formatDuration(node.value) : `${counted(node.value, "call")} here and below`) +
				`, ${formatShare(node.value, root.value)} of all` +
				(zoomed !== root && node.depth > zoomed.depth ? `, ${formatShare(node.value, zoomed.value)} of the view` : ""),
			fn?.isTimed ? `${formatDuration(own.time)} self` : "",
			calls && counted(calls, "call"),
		])];
	}

	/** @param {FrameNode} node */
	activate(node) {
		if (node !== this.zoomed)
			this.history.push(this.zoomed);
		this.show(node);
	}

	goBack() {
		this.show(this.history.pop() ?? this.root);
	}

	/** @param {FrameNode} node */
	show(node) {
		this.zoomed = node;
		this.backButton.disabled = !this.history.length;
		this.resetButton.disabled = node === this.root;
		this.moveTo(node);
		this.chart.redraw();
	}

	/** @param {FrameNode | null | undefined} node */
	moveTo(node) {
		if (!node || (!node.value && node !== this.root))
			return;
		this.cursor = node;
		this.chart.reveal(Math.max(node.depth - 1, 0) * ROW, 5 * ROW);
		this.chart.announce(node);
	}

	/** @param {string} key */
	pressKey(key) {
		const { cursor } = this;
		// Above the zoomed box, only its callers are in view.
		const siblings = (cursor.depth > this.zoomed.depth && cursor.parent?.children) || [cursor];
		if (key === "ArrowLeft" || key === "ArrowRight")
			this.moveTo(siblings[siblings.indexOf(cursor) + (key === "ArrowLeft" ? -1 : 1)]);
		else if (key === "ArrowUp")
			this.moveTo(cursor.parent);
		else if (key === "ArrowDown")
			this.moveTo(this.zoomed.ancestors().find((node) => node.parent === cursor) ?? cursor.children?.[0]);
		else if (key === "Enter" || key === "Escape")
			this.activate(key === "Enter" ? cursor : this.root);
		else if (key === "Backspace")
			this.goBack();
		else if (key.toLowerCase() === "f")
			this.profile.pick(cursor.data.fn ?? null);
		else
			return false;
		return true;
	}
}
