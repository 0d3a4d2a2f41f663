// Numbers as text, and text into the document. Names are untrusted: they only ever become text nodes.

/** @param {number} count */
function formatCount(count) {
	return count.toLocaleString("en-US");
}

/** @param {number} count @param {string} noun */
function counted(count, noun) {
	return `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {number} ns @returns {[number, string]} */
function timeUnit(ns) {
	return ns >= 1e9 ? [1e9, "s"] : ns >= 1e6 ? [1e6, "ms"] : ns >= 1e3 ? [1e3, "µs"] : [1, "ns"];
}

/**
 * To three digits.
 * @param {number} ns
 */
function formatDuration(ns) {
	const [size, unit] = timeUnit(Number(ns.toPrecision(3)));
	const value = ns / size;
	return `${value.toFixed(size === 1 || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2)} ${unit}`;
}

/**
 * With the digits to tell it from a moment `step` later, in the unit that suits `latest`.
 * @param {number} ns @param {number} step @param {number} latest
 */
function formatMoment(ns, step, latest = ns) {
	const [size, unit] = timeUnit(latest);
	const digits = Math.ceil(Math.log10(size / Math.max(step, 1)) - 1e-9);
	return `${(ns / size).toFixed(Math.max(digits, 0))} ${unit}`;
}

/** @param {number} part @param {number} whole */
function formatShare(part, whole) {
	const percent = whole ? (100 * part) / whole : 0;
	return percent > 0 && percent < 0.05 ? "<0.1%" : `${percent.toFixed(1)}%`;
}

/**
 * The items that are text.
 * @param {(string | number | boolean)[]} items
 */
function present(items) {
	return items.flatMap((item) => (typeof item === "string" && item ? [item] : []));
}

/**
 * @template {Element} Kind
 * @param {string} selector @param {new () => Kind} kind
 */
function lookUp(selector, kind) {
	const found = document.querySelector(selector);
	if (!(found instanceof kind))
		throw new Error(`the page has no ${selector}`);
	return found;
}

/** @param {string} selector @param {string} text */
function setText(selector, text) {
	lookUp(selector, HTMLElement).textContent = text;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {(string | Node)[]} content
 */
function make(tag, ...content) {
	const made = document.createElement(tag);
	made.append(...content);
	return made;
}

/** @param {string} selector @param {() => void} action */
function makeButton(selector, action) {
	const button = lookUp(selector, HTMLButtonElement);
	button.addEventListener("click", action);
	return button;
}
