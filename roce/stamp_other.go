package roce

func (t *Template) stamp(dst []byte, stride int, records []byte, psn PSN) {
	t.stampPortable(dst, stride, records, psn)
}

func fillVector([]byte, uint64) int { return 0 }
