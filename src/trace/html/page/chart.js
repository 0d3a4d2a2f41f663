// A scrolling area of boxes. Its canvas covers only what is visible, so the content may be of any height.

const ROW = 18;
const LABEL_FONT = '11px ui-monospace, "SF Mono", Menlo, Consolas, "DejaVu Sans Mono", monospace';

/**
 * @template Item
 * @typedef {object} ChartView
 * @property {() => number} height
 * @property {() => void} draw
 * @property {(x: number, y: number) => Item | undefined} itemAt
 * @property {(item: Item) => string[]} describe a title, then facts
 * @property {(item: Item) => void} activate
 * @property {(key: string) => boolean} pressKey true if the key was used
 */

/** @template Item */
class Chart {
	/** @param {string} section @param {Profile} profile @param {ChartView<Item>} view */
	constructor(section, profile, view) {
		this.profile = profile;
		this.view = view;
		this.area = lookUp(`${section} .chart`, HTMLElement);
		this.details = lookUp(`${section} .details`, HTMLElement);
		this.tooltip = lookUp("#tooltip", HTMLElement);
		this.canvas = make("canvas");
		this.content = make("div", this.canvas);
		this.area.append(this.content);
		this.pen = /** @type {CanvasRenderingContext2D} */ (this.canvas.getContext("2d"));
		this.width = this.area.clientWidth;
		this.top = this.bottom = this.letterWidth = 0;
		this.theme = { ink: "", soft: "", line: "", band: "", accent: "" };
		this.isStale = false;
		this.listen();
	}

	listen() {
		const redraw = () => this.redraw();
		this.profile.listeners.push(redraw);
		DARK.addEventListener("change", redraw);
		new ResizeObserver(redraw).observe(this.area);
		for (const type of ["scroll", "focus", "blur"])
			this.area.addEventListener(type, redraw);
		this.canvas.addEventListener("pointermove", (event) => this.hover(event));
		for (const type of ["pointerleave", "wheel"])
			this.canvas.addEventListener(type, () => (this.tooltip.hidden = true), { passive: true });
		this.canvas.addEventListener("click", (event) => {
			const item = this.itemUnder(event);
			this.tooltip.hidden = true;
			this.area.focus({ preventScroll: true });
			if (item)
				this.view.activate(item);
		});
		this.area.addEventListener("keydown", (event) => {
			if (event.ctrlKey || event.metaKey || event.altKey || !this.view.pressKey(event.key))
				return;
			event.preventDefault();
			this.tooltip.hidden = true;
			this.redraw();
		});
	}

	/** @param {MouseEvent} event */
	itemUnder(event) {
		const corner = this.content.getBoundingClientRect();
		return this.view.itemAt(event.clientX - corner.left, event.clientY - corner.top);
	}

	/** @param {MouseEvent} event */
	hover(event) {
		const item = event.buttons ? undefined : this.itemUnder(event);
		const tip = this.tooltip;
		tip.hidden = !item;
		this.canvas.style.cursor = item ? "pointer" : "";
		if (!item)
			return;
		tip.replaceChildren(...this.view.describe(item).map((line) => make("div", line)));
		const left = Math.min(event.clientX + 14, document.documentElement.clientWidth - tip.offsetWidth - 6);
		const fitsBelow = event.clientY + 24 + tip.offsetHeight < innerHeight;
		tip.style.left = `${Math.max(left, 0)}px`;
		tip.style.top = `${event.clientY + (fitsBelow ? 18 : -10 - tip.offsetHeight)}px`;
	}

	/**
	 * Describes the item below the chart, for the keyboard and for screen readers.
	 * @param {Item} item
	 */
	announce(item) {
		const [title, ...facts] = this.view.describe(item);
		this.details.replaceChildren(make("b", make("bdi", title)), ...facts.map((fact) => ` · ${fact}`));
	}

	/**
	 * Scrolls so that this much is visible.
	 * @param {number} y @param {number} height
	 */
	reveal(y, height) {
		this.content.style.height = `${this.view.height()}px`;
		this.area.scrollTop = Math.min(y, Math.max(this.area.scrollTop, y + height - this.area.clientHeight));
	}

	redraw() {
		if (!this.isStale)
			requestAnimationFrame(() => this.paint());
		this.isStale = true;
	}

	paint() {
		const { area, canvas, pen } = this;
		this.isStale = false;
		this.content.style.height = `${this.view.height()}px`;
		this.width = area.clientWidth;
		this.top = area.scrollTop;
		this.bottom = this.top + area.clientHeight;
		canvas.width = Math.round(this.width * devicePixelRatio);
		canvas.height = Math.round(area.clientHeight * devicePixelRatio);
		canvas.style.width = `${this.width}px`;
		canvas.style.height = `${area.clientHeight}px`;

		const style = getComputedStyle(area);
		for (const name of /** @type {const} */ (["ink", "soft", "line", "band", "accent"]))
			this.theme[name] = style.getPropertyValue(`--${name}`);
		pen.scale(devicePixelRatio, devicePixelRatio);
		pen.translate(0, -this.top);
		pen.font = LABEL_FONT;
		pen.textBaseline = "middle";
		this.letterWidth = pen.measureText("m").width;
		this.view.draw();
	}

	/**
	 * Grey without a function. A box that is not solid shows what share of it is `filled`.
	 * @param {number} left @param {number} right @param {number} y @param {number} height
	 * @param {Fn | undefined} fn @param {string} label
	 */
	box(left, right, y, height, fn, label, { filled = 1, opacity = 1 } = {}) {
		const { pen, theme } = this;
		const x = Math.max(left, 0);
		const room = Math.min(right, this.width) - x;
		const width = room > 3 ? room - 1 : Math.max(room, 0.75);
		const inner = height > 4 ? height - 1 : height;
		const isDimmed = this.profile.isDimmed(fn);
		pen.fillStyle = isDimmed || !fn ? theme.line : this.profile.colour(fn);
		if (filled < 1) {
			pen.globalAlpha = 0.3 * opacity;
			pen.fillRect(x, y, width, inner);
		}
		pen.globalAlpha = opacity;
		pen.fillRect(x, y + inner * (1 - filled), width, inner * filled);
		pen.globalAlpha = 1;
		// A function without a symbol is called "module+0xaddress", of which the colour tells the first part.
		const isTight = label.length * this.letterWidth > width - 6;
		if (height >= ROW)
			this.label(isTight ? label.replace(/^\S+\+(?=0x[0-9a-f]+$)/, "") : label, x + 4, y,
				width - 6, isDimmed ? theme.soft : theme.ink);
	}

	/** @param {string} text @param {number} x @param {number} y @param {number} width @param {string} colour */
	label(text, x, y, width, colour) {
		const letters = Math.floor(width / this.letterWidth);
		if (letters < 3)
			return;
		this.pen.fillStyle = colour;
		this.pen.fillText(text.length > letters ? `${text.slice(0, letters - 1)}…` : text, x, y + ROW / 2, width);
	}

	/**
	 * Marks the keyboard's place.
	 * @param {number} left @param {number} right @param {number} y @param {number} height
	 */
	cursor(left, right, y, height) {
		if (document.activeElement !== this.area || right < 0 || left > this.width)
			return;
		const x = Math.max(left, 0);
		this.pen.strokeStyle = this.theme.accent;
		this.pen.lineWidth = 2;
		this.pen.strokeRect(x + 1, y + 1, Math.max(Math.min(right, this.width) - x - 3, 1), Math.max(height - 3, 1));
	}
}
