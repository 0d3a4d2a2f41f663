// The flat profile, a page of rows at a time.

/**
 * @typedef {object} Column
 * @property {string} title
 * @property {(fn: Fn) => number | string} key
 * @property {(fn: Fn) => HTMLTableCellElement} cell
 */

const PAGE_ROWS = 25;

class FunctionTable {
	/** @param {PageData} data @param {Profile} profile */
	constructor(data, profile) {
		this.profile = profile;
		this.columns = this.makeColumns();
		this.headings = this.columns.map((column, index) => {
			const button = make("button", column.title);
			button.addEventListener("click", () => this.sortBy(index));
			return make("th", button);
		});
		lookUp("thead tr", HTMLElement).append(...this.headings);
		this.sorted = profile.functions;
		this.rows = profile.functions;
		this.first = 0;
		this.found = profile.found;
		/** @type {Map<Fn, HTMLButtonElement>} */
		this.names = new Map();

		this.module = lookUp("#table-module", HTMLSelectElement);
		this.module.append(...profile.modules.map((name, index) => new Option(name, String(index))));
		this.module.addEventListener("change", () => this.filter());
		this.previous = makeButton("#table-previous", () => this.showFrom(this.first - PAGE_ROWS));
		this.next = makeButton("#table-next", () => this.showFrom(this.first + PAGE_ROWS));
		profile.listeners.push(() => (this.found === profile.found ? this.turnToPicked() : this.filter()));
		this.sortBy(this.columns.findIndex((column) => column.title === (profile.time ? "Self" : "Calls")));

		setText("#table-note", present([
			data.functionsLeftOut && `Only the ${formatCount(data.functions.length)} functions with the most total time are` +
				` named here; \`stylet report\` also lists the other ${formatCount(data.functionsLeftOut)}.`,
			data.namesCut && `Long names end in “…” (${formatCount(data.namesCut)} of them).`,
			profile.functions.some((fn) => !fn.isTimed) && "A dash marks a function whose exits were not recorded.",
		]).join(" "));
	}

	/** @returns {Column[]} */
	makeColumns() {
		const { modules, time } = this.profile;
		/** @param {string} title @param {(fn: Fn) => number} key @param {boolean} hasShare */
		const timeColumn = (title, key, hasShare) => ({
			title,
			key,
			/** @param {Fn} fn */
			cell(fn) {
				if (!fn.isTimed)
					return make("td", "–");
				const cell = make("td", formatDuration(key(fn)));
				cell.title = `${formatCount(Math.round(key(fn)))} ns`;
				if (hasShare) {
					cell.append(make("small", formatShare(key(fn), time)));
					cell.className = "meter";
					cell.style.setProperty("--share", `${time ? (100 * key(fn)) / time : 0}%`);
				}
				return cell;
			},
		});
		return [
			{ title: "Function", key: (fn) => fn.name, cell: (fn) => make("td", this.makeName(fn)) },
			{ title: "Module", key: (fn) => modules[fn.module], cell: (fn) => make("td", modules[fn.module]) },
			{ title: "Calls", key: (fn) => fn.calls, cell: (fn) => make("td", formatCount(fn.calls)) },
			timeColumn("Total", (fn) => fn.total, true),
			timeColumn("Self", (fn) => fn.self, true),
			timeColumn("Self per call", (fn) => fn.self / Math.max(fn.calls, 1), false),
		];
	}

	/** @param {Fn} fn */
	makeName(fn) {
		const button = make("button", fn.name);
		button.title = fn.name;
		button.addEventListener("click", () => this.profile.pick(fn));
		this.names.set(fn, button);
		return button;
	}

	/**
	 * Text first rises and numbers first fall; the same column again turns the order round.
	 * @param {number} index
	 */
	sortBy(index) {
		const { key } = this.columns[index];
		const keyed = this.profile.functions.map((fn) => ({ fn, key: key(fn) }));
		const was = this.headings[index].getAttribute("aria-sort");
		const rises = was ? was === "descending" : typeof keyed[0]?.key === "string";
		keyed.sort((a, b) => (a.key < b.key ? -1 : a.key > b.key ? 1 : 0) * (rises ? 1 : -1));
		this.sorted = keyed.map((each) => each.fn);
		for (const heading of this.headings)
			heading.removeAttribute("aria-sort");
		this.headings[index].setAttribute("aria-sort", rises ? "ascending" : "descending");
		this.filter();
	}

	filter() {
		const found = (this.found = this.profile.found);
		const module = this.module.value;
		this.rows = this.sorted.filter((fn) => (!found || found.has(fn)) && (!module || fn.module === Number(module)));
		this.showFrom(0);
	}

	/** @param {number} first */
	showFrom(first) {
		const page = this.rows.slice(first, first + PAGE_ROWS);
		this.first = first;
		this.names.clear();
		lookUp("tbody", HTMLElement).replaceChildren(
			...page.map((fn) => make("tr", ...this.columns.map((column) => column.cell(fn)))));
		this.previous.disabled = first === 0;
		this.next.disabled = first + PAGE_ROWS >= this.rows.length;
		setText("#table-range", page.length
			? `${formatCount(first + 1)} to ${formatCount(first + page.length)} of ${formatCount(this.rows.length)}` : "none");
		this.markPicked();
	}

	markPicked() {
		const { picked } = this.profile;
		for (const [fn, button] of this.names)
			button.setAttribute("aria-pressed", String(fn === picked));
	}

	turnToPicked() {
		const index = this.profile.picked ? this.rows.indexOf(this.profile.picked) : -1;
		if (index >= 0 && !this.names.has(this.rows[index]))
			this.showFrom(index - (index % PAGE_ROWS));
		this.markPicked();
	}
}
