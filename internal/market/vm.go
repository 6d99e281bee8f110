package market

import (
	"cmp"
	"math/big"
	"regexp"
	"strings"
)

// What a VM gets when its record does not say.
const (
	DefaultCPUs   = 2
	DefaultMemory = "4G"
)

// The limits on a VM, far above any real one. They keep sums over many VMs from overflowing.
const (
	MaxCPUs = 1 << 16
	MaxSize = 1 << 50
)

// VM is the payload of an RFP for a virtual machine.
type VM struct {
	CPUs      int64     `json:"cpus,omitempty"`
	Mem       string    `json:"mem,omitempty"`
	Disk      string    `json:"disk,omitempty"`
	Network   string    `json:"network,omitempty"`
	Role      string    `json:"role,omitempty"`
	UserData  string    `json:"user_data,omitempty"`
	Location  *Location `json:"location,omitempty"`
	CreatedAt string    `json:"createdAt,omitempty"`
}

// Location is where a VM should run.
type Location struct {
	Country string `json:"country,omitempty"`
	Region  string `json:"region,omitempty"`
}

// Resources is what a VM asks for, in numbers. DiskBytes is 0 if it names no disk.
type Resources struct {
	CPUs        int64
	MemoryBytes int64
	DiskBytes   int64
}

// Resources applies the defaults and reads the sizes.
func (v VM) Resources() (Resources, error) {
	if v.CPUs < 0 || v.CPUs > MaxCPUs {
		return Resources{}, Errorf(ErrInvalid, "the VM asks for %d CPUs; it may have 1 to %d", v.CPUs, MaxCPUs)
	}
	memory, err := ParseSize(cmp.Or(v.Mem, DefaultMemory))
	if err != nil {
		return Resources{}, Errorf(ErrInvalid, "the VM's mem: %w", err)
	}
	disk, err := ParseSize(cmp.Or(v.Disk, "0"))
	if err != nil {
		return Resources{}, Errorf(ErrInvalid, "the VM's disk: %w", err)
	}
	return Resources{CPUs: cmp.Or(v.CPUs, DefaultCPUs), MemoryBytes: memory, DiskBytes: disk}, nil
}

var sizePattern = regexp.MustCompile(`^(\d{1,19}(?:\.\d{1,9})?) ?(?:([KMGTP])I?)?B?$`)

// ParseSize reads a size such as "512M" or "1.5GiB" as bytes, rounded up.
// Every unit is a power of 1,024, as it is to hypervisors: 4G, 4GB and 4Gi are the same.
func ParseSize(size string) (int64, error) {
	match := sizePattern.FindStringSubmatch(strings.ToUpper(strings.TrimSpace(size)))
	if match == nil {
		return 0, Errorf(ErrInvalid, "%.40q is not a size such as 512M or 4G", size)
	}
	amount, _ := new(big.Rat).SetString(match[1])
	if unit := match[2]; unit != "" {
		amount.Mul(amount, big.NewRat(1<<(10*(1+strings.Index("KMGTP", unit))), 1))
	}
	if amount.Cmp(big.NewRat(MaxSize, 1)) > 0 {
		return 0, Errorf(ErrInvalid, "%q is larger than the limit of 1P", size)
	}
	bytes := new(big.Int).Quo(amount.Num(), amount.Denom()).Int64()
	if !amount.IsInt() {
		bytes++
	}
	return bytes, nil
}

// VMDelete is the payload of the event that ends a contract.
type VMDelete struct {
	Reason    string `json:"reason"`
	CreatedAt string `json:"createdAt"`
	BidUID    string `json:"bidUid,omitempty"`
}

// VMOnNetwork is the payload of the event that gives a VM's address.
type VMOnNetwork struct {
	Address   string `json:"address,omitempty"`
	CreatedAt string `json:"createdAt"`
	BidUID    string `json:"bidUid,omitempty"`
}

// VMStarted is the payload of the event that says a VM runs.
type VMStarted struct {
	CreatedAt string `json:"createdAt"`
	BidUID    string `json:"bidUid,omitempty"`
}

// Collection implements Typed.
func (VM) Collection() string { return NSIDVM }

// Collection implements Typed.
func (VMDelete) Collection() string { return NSIDVMDelete }

// Collection implements Typed.
func (VMOnNetwork) Collection() string { return NSIDVMOnNetwork }

// Collection implements Typed.
func (VMStarted) Collection() string { return NSIDVMStarted }
