package scenario

// Plot describes a figure of the answers of some searches, which package bench draws.
type Plot struct {
	// Format is FormatSVG by default.
	Format Format
	// X is the flag of the setting on the x axis. By default it is the numeric one with the most values.
	X string
	// Y is by default what the workloads differ in: payload, whole paths, reports, or else frames.
	Y Quantity
	// Logarithmic is for the y axis. The x axis is so if its values grow by factors.
	Logarithmic bool
}

// Format is that of a figure's file, and its extension.
type Format string

// The formats. FormatHTML and FormatCSV have a row for each point.
const (
	FormatSVG  Format = "svg"
	FormatPDF  Format = "pdf"
	FormatPNG  Format = "png"
	FormatHTML Format = "html"
	FormatCSV  Format = "csv"
)

// Values implements Choice.
func (Format) Values() []Format {
	return []Format{FormatSVG, FormatPDF, FormatPNG, FormatHTML, FormatCSV}
}

// Quantity is what a figure measures answers in.
type Quantity string

// The quantities. QuantityLatency is the 99th percentile at the highest rate that passed.
const (
	QuantityFrames  Quantity = "frames"
	QuantityReports Quantity = "reports"
	QuantityPayload Quantity = "payload"
	QuantityWire    Quantity = "wire"
	QuantityLatency Quantity = "latency"
)

// Values implements Choice.
func (Quantity) Values() []Quantity {
	return []Quantity{QuantityFrames, QuantityReports, QuantityPayload, QuantityWire, QuantityLatency}
}
