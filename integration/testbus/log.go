package testbus

// LogLines is a log that drops what it has no room for.
type LogLines chan string

func (l LogLines) Write(line []byte) (int, error) {
	select {
	case l <- string(line):
	default:
	}
	return len(line), nil
}
