// What ../html.c writes into the page. Times are nanoseconds, from the start of the trace.
interface PageData {
	trace: TraceFacts;
	modules: string[];
	// By falling total time.
	functions: [name: string, module: number, calls: number, total: number, self: number, isTimed: 0 | 1][];
	functionsLeftOut: number;
	namesCut: number;
	tree: {
		time: number;
		mergedCalls: number;
		mergedTime: number;
		deeperCalls: number;
		mostDepth: number;
		// Parents come first, and the first node is the root. A negative `fn` is none of `functions`.
		nodes: [parent: number, fn: number, calls: number, self: number, mergedCalls?: number, mergedTime?: number][];
	};
	timeline: { grain: number; mostRows: number; isTooDeep: boolean; threadsLeftOut: number; threads: ThreadData[] };
}

interface TraceFacts {
	command: string;
	startedMs: number;
	duration: number;
	calls: number;
	lost: number;
	filtered: number;
	overwritten: number;
	threads: number;
	processes: number;
	samples: number;
	samplePeriod: number;
	entriesOnly: boolean;
	isComplete: boolean;
	problems: string[];
	losses: [reason: string, count: number][];
	remarksLeftOut: number;
}

interface ThreadData {
	name: string;
	program: string;
	pid: number;
	tid: number;
	calls: number;
	// Each ends `advance` after the one before. `calls` are all those of a run, or the hidden ones of a call.
	spans: [row: number, advance: number, duration: number, fn: number, kind?: number, calls?: number, busy?: number][];
}

// The parts of d3 that the page uses. Debian packages no declarations for these modules.
declare namespace d3 {
	interface Selection {
		call<Rest extends unknown[]>(action: (selection: Selection, ...rest: Rest) => void, ...rest: Rest): Selection;
		attr(name: string, value: string): Selection;
		on(type: string, listener: null): Selection;
	}
	function select(node: Element): Selection;

	interface Scale {
		(value: number): number;
		invert(position: number): number;
		domain(): [number, number];
		domain(ends: [number, number]): Scale;
		range(ends: [number, number]): Scale;
		ticks(count: number): number[];
	}
	function scaleLinear(): Scale;

	interface Axis {
		(selection: Selection): void;
		tickValues(values: number[]): Axis;
		tickFormat(format: (value: number) => string): Axis;
		tickSize(pixels: number): Axis;
	}
	function axisTop(scale: Scale): Axis;

	interface Transform {
		k: number;
		rescaleX(scale: Scale): Scale;
		scale(factor: number): Transform;
		translate(x: number, y: number): Transform;
	}
	type Extent = [[number, number], [number, number]];
	interface Zoom {
		(selection: Selection): void;
		extent(extent: Extent): Zoom;
		translateExtent(extent: Extent): Zoom;
		scaleExtent(ends: [number, number]): Zoom;
		filter(accept: () => boolean): Zoom;
		clickDistance(pixels: number): Zoom;
		on(type: "zoom", listener: () => void): Zoom;
		transform(selection: Selection, transform: Transform): void;
		scaleBy(selection: Selection, factor: number): void;
	}
	function zoom(): Zoom;
	function zoomTransform(node: Element): Transform;
	const zoomIdentity: Transform;
	const event: MouseEvent;

	interface Node<Datum> {
		data: Datum;
		parent: Node<Datum> | null;
		children?: Node<Datum>[];
		depth: number;
		height: number;
		value: number;
		x0: number;
		x1: number;
		sum(value: (datum: Datum) => number): Node<Datum>;
		sort(compare: (a: Node<Datum>, b: Node<Datum>) => number): Node<Datum>;
		ancestors(): Node<Datum>[];
	}
	function hierarchy<Datum extends { children: Datum[] }>(root: Datum): Node<Datum>;
	function partition(): <Datum>(root: Node<Datum>) => Node<Datum>;

	function bisector<Item>(key: (item: Item) => number): { left(items: Item[], value: number): number };
	function hcl(hue: number, chroma: number, lightness: number): { toString(): string };
}
