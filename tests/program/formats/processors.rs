//! Saves one stack as each processor would, by the formats' descriptions.

use jiff::civil::Date;

use crate::prelude::*;

/// Whole numbers, which every type holds. The dates are 12 days apart, across a new year.
pub struct Samples {
    pub dates: Vec<Date>,
    pub planes: Array3<Complex32>,
}

/// A format's name, the options that it needs, and what saves a stack in a folder of that name.
pub type Format = (&'static str, &'static str, fn(&Samples, &Folder, &str));

/// The formats that need no HDF5.
pub const RAW_FORMATS: [Format; 15] = [
    ("geotiff", "", Samples::geotiff),
    ("tops", "", Samples::tops),
    ("virtual", "", Samples::virtual_tops),
    ("tidied", "", Samples::tidied_tops),
    ("stamps", "--flattened", Samples::stamps),
    ("stripmap", "", Samples::stripmap),
    ("gamma", "--flattened", Samples::gamma),
    ("snap", "--flattened", Samples::snap),
    ("doris", "--flattened", Samples::doris),
    ("envi", "", Samples::envi),
    ("sarscape", "", Samples::sarscape),
    ("fringe", "", Samples::fringe),
    ("described", "", Samples::described_bands),
    ("listed", "--dates dates.csv", Samples::listed_bands),
    ("parts", "--two-bands iq", Samples::two_bands),
];

pub const OPERA: &str =
    "OPERA_L2_CSLC-S1_T087-185683-IW2_{D}T161651Z_20240504T181714Z_S1A_VV_v1.1.h5";
pub const NISAR: &str =
    "NISAR_L2_PR_GSLC_002_151_A_011_4005_DHDH_A_{D}T161651_{D}T161657_X05006_N_P_J_990.h5";
pub const COSMO: &str = "CSKS1_SCS_B_HI_24_HH_RA_SF_{D}161651_{D}161658.h5";

pub fn day(date: &Date) -> String {
    date.strftime("%Y%m%d").to_string()
}

fn bytes<const N: usize>(plane: ArrayView2<Complex32>, encode: fn(f32) -> [u8; N]) -> Vec<u8> {
    plane.iter().flat_map(|sample| [sample.re, sample.im]).flat_map(encode).collect()
}

pub fn raw_vrt(name: &str, (rows, cols): (usize, usize)) -> String {
    format!(
        r#"<VRTDataset rasterXSize="{cols}" rasterYSize="{rows}"><VRTRasterBand band="1" dataType="CFloat32" subClass="VRTRawRasterBand"><SourceFilename relativeToVRT="1">{name}</SourceFilename><ByteOrder>LSB</ByteOrder><ImageOffset>0</ImageOffset><PixelOffset>8</PixelOffset><LineOffset>{}</LineOffset></VRTRasterBand></VRTDataset>"#,
        8 * cols
    )
}

pub fn isce_xml((rows, cols): (usize, usize), bands: usize, stored: &str) -> String {
    let keys = [
        ("width", cols.to_string()),
        ("length", rows.to_string()),
        ("number_bands", bands.to_string()),
        ("data_type", stored.to_owned()),
        ("scheme", "BIL".to_owned()),
        ("byte_order", "l".to_owned()),
    ];
    let property = |(name, value): &(&str, String)| {
        format!(r#"<property name="{name}"><value>{value}</value></property>"#)
    };
    let axis = |number: usize| {
        let [start, step] = [("startingvalue", "1.5".to_owned()), ("delta", "4".to_owned())]
            .map(|it| property(&it));
        format!(r#"<component name="coordinate{number}">{start}{step}</component>"#)
    };
    format!(
        "<imageFile>{}{}{}</imageFile>",
        String::from_iter(keys.iter().map(property)),
        axis(1),
        axis(2)
    )
}

pub fn isce_project(folder: &Folder, root: &str) {
    let swath = r#"<productmanager_name><component name="instance"><property name="radarwavelength"><value>0.05546576</value></property></component></productmanager_name>"#;
    folder.put(&format!("{root}/reference/IW2.xml"), swath);
}

impl Samples {
    pub fn new(size: &str, dates: usize) -> Self {
        let whole = |part: f32| f32::from(part as i16);
        let round = |it: Complex32| Complex32::new(whole(it.re), whole(it.im));
        let mut planes = Folder::with_stack(size, dates).read_stack("stack").mapv(round);
        planes[(1, 2, 3)] = Complex32::new(0.0, 5.0);
        let first = jiff::civil::date(2019, 12, 12);
        Self { dates: first.series(jiff::Span::new().days(12)).take(dates).collect(), planes }
    }

    fn size(&self) -> (usize, usize) {
        (self.planes.dim().1, self.planes.dim().2)
    }

    fn each(&self) -> impl Iterator<Item = (usize, String, ArrayView2<'_, Complex32>)> {
        self.planes.outer_iter().enumerate().map(|(at, plane)| (at, day(&self.dates[at]), plane))
    }

    pub fn geotiff(&self, folder: &Folder, root: &str) {
        for (_, day, plane) in self.each() {
            folder.write_complex(&format!("{root}/{day}.TIF"), &plane, "");
            folder.write(&format!("{root}/{day}_amplitude.tif"), &plane.mapv(Complex32::norm));
        }
    }

    fn tops_project(&self, folder: &Folder, root: &str) {
        isce_project(folder, root);
        folder.put(
            &format!(
                "{root}/SLC/S1A_IW_SLC__1SDV_20191212T161651_20191212T161718_030311_0377A1_AAAA.zip"
            ),
            "",
        );
        for (at, day, plane) in self.each().skip(1) {
            let pair = format!("20191212_{day}");
            let swaths = format!(
                "swath: IW1\nBperp (average): -{}\nBpar (average): 3\nswath: IW2\nBperp (average): -{}\n",
                10 * at - 1,
                10 * at + 1
            );
            folder.put(&format!("{root}/baselines/{pair}/{pair}.txt"), swaths);
            folder.write(
                &format!("{root}/merged/baselines/{day}/{day}.tif"),
                &plane.mapv(|it| it.re),
            );
        }
    }

    pub fn tops(&self, folder: &Folder, root: &str) {
        self.tops_project(folder, root);
        for (_, day, plane) in self.each() {
            let name = format!("{root}/merged/SLC/{day}/{day}.slc");
            folder.put(&format!("{name}.full"), bytes(plane, f32::to_le_bytes));
            folder
                .put(&format!("{name}.full.vrt"), raw_vrt(&format!("{day}.slc.full"), self.size()));
            folder.put(&format!("{name}.full.xml"), isce_xml(self.size(), 1, "CFLOAT"));
            folder.put(&format!("{name}.hdr"), self.envi_header(6, 0, ""));
        }
    }

    /// Each date is a VRT of two bursts that lie elsewhere.
    pub fn virtual_tops(&self, folder: &Folder, root: &str) {
        self.tops_project(folder, root);
        let (rows, cols) = self.size();
        for (_, day, plane) in self.each() {
            let sources = [0..rows / 2, rows / 2..rows].map(|own| {
                let (top, count) = (own.start, own.len());
                let burst = format!("coreg_secondarys/{day}/IW2/burst_{top}.slc");
                folder.put(&format!("{root}/{burst}"), bytes(plane.slice(s![own, ..]), f32::to_le_bytes));
                folder.put(&format!("{root}/{burst}.vrt"), raw_vrt(&format!("burst_{top}.slc"), (count, cols)));
                format!(
                    r#"<SimpleSource><SourceFilename relativeToVRT="1">../../../{burst}.vrt</SourceFilename><SourceBand>1</SourceBand><SrcRect xOff="0" yOff="0" xSize="{cols}" ySize="{count}"/><DstRect xOff="0" yOff="{top}" xSize="{cols}" ySize="{count}"/></SimpleSource>"#
                )
            });
            let name = format!("{root}/merged/SLC/{day}/{day}.slc.full");
            folder.put(&format!("{name}.xml"), isce_xml(self.size(), 1, "CFLOAT"));
            let contents = format!("<NoDataValue>0.0</NoDataValue>{}", sources.concat());
            let band = format!(
                r#"<VRTRasterBand dataType="CFloat32" band="1">{contents}</VRTRasterBand>"#
            );
            folder.put(&format!("{name}.vrt"), vrt((rows, cols), &band));
        }
    }

    /// The merges have their binaries, and their VRTs point at bursts that are gone. Every second has lost its XML too.
    pub fn tidied_tops(&self, folder: &Folder, root: &str) {
        self.virtual_tops(folder, root);
        folder.remove(&format!("{root}/coreg_secondarys"));
        for (at, day, plane) in self.each() {
            let name = format!("{root}/merged/SLC/{day}/{day}.slc.full");
            folder.put(&name, bytes(plane, f32::to_le_bytes));
            if at % 2 == 1 {
                folder.remove(&format!("{name}.xml"));
            }
        }
    }

    /// SNAP's export for StaMPS, in which every `.par` has the date of the reference.
    pub fn stamps(&self, folder: &Folder, root: &str) {
        let ((rows, cols), reference) = (self.size(), self.dates[2]);
        for (at, own, plane) in self.each() {
            folder.put(&format!("{root}/rslc/{own}.rslc"), bytes(plane, f32::to_be_bytes));
            let par = format!(
                "date: {}\nrange_samples: {cols}\nazimuth_lines: {rows}\nimage_format: FCOMPLEX\nradar_frequency: 5.405000454E9 Hz\nincidence_angle: 90\nearth_radius_below_sensor: 3\nsar_to_earth_center: 5\n",
                reference.strftime("%Y %m %d")
            );
            folder.put(&format!("{root}/rslc/{own}.rslc.par"), par);
            // The sine of the look angle is 0.6.
            let above = 10 * at as i32 - 20;
            let vector = format!("initial_baseline(TCN): 1 {} {} m m m", 2 * above, above);
            folder.put(&format!("{root}/diff0/{}_{own}.base", day(&reference)), vector);
        }
    }

    pub fn stripmap(&self, folder: &Folder, root: &str) {
        for (at, day, plane) in self.each() {
            for (stack, plane) in [("merged/SLC", plane), ("SLC", plane.slice(s![..;-1, ..]))] {
                folder.put(
                    &format!("{root}/{stack}/{day}/{day}.slc"),
                    bytes(plane, f32::to_le_bytes),
                );
                folder.put(
                    &format!("{root}/{stack}/{day}/{day}.slc.vrt"),
                    raw_vrt(&format!("{day}.slc"), self.size()),
                );
            }
            folder.put(
                &format!("{root}/merged/SLC/{day}/referenceShelve/data.rsc"),
                "WAVELENGTH    0.05546576\n",
            );
            if at > 0 {
                let ends = format!(
                    "PERP_BASELINE_BOTTOM {}\nPERP_BASELINE_TOP {}\n",
                    10 * at - 2,
                    10 * at + 2
                );
                folder.put(&format!("{root}/baselines/20191212_{day}.txt"), ends);
            }
        }
    }

    /// The dates differ in type and in the headers of their lines, and the reference has no `.rslc`.
    pub fn gamma(&self, folder: &Folder, root: &str) {
        let (rows, cols) = self.size();
        for (at, day, plane) in self.each() {
            let (stored, pixels) = match at % 2 {
                0 => ("FCOMPLEX", bytes(plane, f32::to_be_bytes)),
                _ => ("SCOMPLEX", bytes(plane, |part| (part as i16).to_be_bytes())),
            };
            let header = 12 * (at % 3);
            let lines = Vec::from_iter(
                pixels.chunks(pixels.len() / rows).map(|line| [&vec![7; header], line].concat()),
            );
            let par = |stored: &str, header: usize| {
                format!(
                    "Gamma Interferometric SAR Processor (ISP) - Image Parameter File\n\ndate:      {}\nstart_time:   58611.013   s\nline_header_size: {header}\nrange_samples: {cols}\nazimuth_lines: {rows}\nimage_format: {stored}\nradar_frequency: 5.4050005e+09  Hz\n",
                    self.dates[at].strftime("%Y %-m %-d 8 28 59.69")
                )
            };
            let kind = if at == 0 { "slc" } else { "rslc" };
            folder.put(
                &format!("{root}/r{day}_VV.slc"),
                bytes(plane.slice(s![..;-1, ..]), f32::to_be_bytes),
            );
            folder.put(&format!("{root}/r{day}_VV_slc.par"), par("FCOMPLEX", 0));
            folder.put(&format!("{root}/r{day}_VV.{kind}"), lines.concat());
            folder.put(&format!("{root}/r{day}_VV.{kind}.par"), par(stored, header));
            folder.put(&format!("{root}/r{day}_VV.rmli"), vec![1; 4 * rows * cols]);
            folder.put(&format!("{root}/r{day}_VV.rmli.par"), par("FLOAT", 0));
        }
    }

    fn envi_header(&self, stored: u32, order: u32, more: &str) -> String {
        let (rows, cols) = self.size();
        format!(
            "ENVI\nsamples = {cols}\nlines = {rows}\nbands = 1\ndata type = {stored}\ninterleave = bsq\nbyte order = {order}\n{more}\n"
        )
    }

    /// The reference is of integers. Names of both generations are mixed.
    pub fn snap(&self, folder: &Folder, root: &str) {
        let mut baselines = String::new();
        for (at, _, plane) in self.each() {
            let day = self.dates[at].strftime("%d%b%Y");
            let role =
                if at == 0 { "mst".to_owned() } else { format!("{}{at}", ["slv", "sec"][at % 2]) };
            for (part, values) in [("i", plane.mapv(|it| it.re)), ("q", plane.mapv(|it| it.im))] {
                let name = format!("{root}/Stack.data/{part}_IW1_VV_{role}_{day}");
                let (stored, pixels) = match at {
                    0 => {
                        (2, Vec::from_iter(values.iter().flat_map(|&it| (it as i16).to_be_bytes())))
                    }
                    _ => (4, Vec::from_iter(values.iter().flat_map(|it| it.to_be_bytes()))),
                };
                folder.put(&format!("{name}.img"), pixels);
                folder.put(
                    &format!("{name}.hdr"),
                    self.envi_header(stored, 1, "data ignore value = 0"),
                );
            }
            baselines += &format!(
                r#"<MDElem name="Secondary_{day}"><MDATTR name="Perp Baseline">{}</MDATTR></MDElem>"#,
                10 * at
            );
        }
        let dim = format!(
            r#"<?xml version="1.0" encoding="ISO-8859-1"?>
            <Dimap_Document><MDElem name="Abstracted_Metadata"><MDATTR name="radar_frequency" unit="MHz">5405.000454</MDATTR><MDATTR name="coregistered_stack">1</MDATTR><MDElem name="Baselines"><MDElem name="Ref_12Dec2019">{baselines}</MDElem></MDElem></MDElem></Dimap_Document>"#
        );
        folder.put(&format!("{root}/Stack.dim"), dim);
    }

    /// The reference has only its crop, which is larger than the others' window.
    pub fn doris(&self, folder: &Folder, root: &str) {
        let (rows, cols) = self.size();
        let step = |name: &str, file: &str, stored: &str, margin: usize| {
            format!(
                "*_Start_{name}:\nData_output_file: \t/elsewhere/{file}\nData_output_format: \t{stored}\nFirst_line (w.r.t. original_master): \t{}\nLast_line (w.r.t. original_master): \t{}\nFirst_pixel (w.r.t. original_master): {}\nLast_pixel (w.r.t. original_master): {}\n* End_{name}:_NORMAL\n",
                101 - margin,
                100 + rows + margin,
                201 - 2 * margin,
                200 + cols
            )
        };
        let cropped = |at: usize| {
            format!(
                "*_Start_readfiles:\nRadar_wavelength (m): \t0.05546576\nFirst_pixel_azimuth_time (UTC):\t{} 16:16:51.013\n* End_readfiles:_NORMAL\n{}",
                self.dates[at].strftime(["%d-%b-%Y", "%Y-%b-%d"][at % 2]),
                step("crop", "image_crop.raw", "complex_short", 2)
            )
        };
        for (at, day, plane) in self.each() {
            let put = |name: &str, bytes: &[u8]| folder.put(&format!("{root}/{day}/{name}"), bytes);
            put("master.res", cropped(0).as_bytes());
            if at == 0 {
                let mut wider = Array2::from_elem((rows + 4, cols + 4), Complex32::ONE);
                wider.slice_mut(s![2..2 + rows, 4..]).assign(&plane);
                put("image_crop.raw", &bytes(wider.view(), |part| (part as i16).to_le_bytes()));
                continue;
            }
            put(
                "slave.res",
                (cropped(at) + &step("resample", "slave_rsmp.raw", "complex_real4", 0)).as_bytes(),
            );
            put("ifgs.res", format!("*_Start_coarse_orbits:\nBtemp:\t[days]:\t-2147483648\nBperp\t[m]:\t{}\t// Perpendicular\n* End_coarse_orbits:_NORMAL", 10 * at).as_bytes());
            put("image_crop.raw", &vec![1; (rows + 4) * (cols + 4) * 4]);
            put("slave_rsmp.raw", &bytes(plane.slice(s![..;-1, ..]), f32::to_le_bytes));
            put(
                ["slave_rsmp.raw", "slave_rsmp_reramped.raw"][at % 2],
                &bytes(plane, f32::to_le_bytes),
            );
        }
    }

    pub fn envi(&self, folder: &Folder, root: &str) {
        for (_, day, plane) in self.each() {
            let pixels = [vec![9; 32], bytes(plane, |part| f64::from(part).to_be_bytes())].concat();
            folder.put(&format!("{root}/{day}.BSQ"), pixels);
            folder.put(&format!("{root}/{day}.HDR"), self.envi_header(9, 1, "header offset = 32"));
        }
    }

    /// The names have no date, and are in another order than the dates.
    pub fn sarscape(&self, folder: &Folder, root: &str) {
        for (at, day, plane) in self.each() {
            let name = format!("{root}/scene{}_rsp", 999 - at);
            let more = format!(
                "headeroffset = 16\ndescription = {{\n  ANCILLARY INFO = SLC.\n  ACQUISITION TIME = {day}161651.934706}}\nread procedures = {{envi_complex_shortint_spatial, envi_complex_shortint_spectral}}"
            );
            folder.put(
                &name,
                [vec![9; 16], bytes(plane, |part| (part as i16).to_le_bytes())].concat(),
            );
            folder.put(&format!("{name}.hdr"), self.envi_header(4, 0, &more));
            folder.put(&format!("{name}.sml"),
                "<HEADER_INFO><ChannelInfo><Wavelength>0.05546576</Wavelength></ChannelInfo></HEADER_INFO>",
            );
        }
    }

    /// The latest date comes first.
    pub fn fringe(&self, folder: &Folder, root: &str) {
        let mut bands = Vec::new();
        for (_, day, plane) in self.each() {
            folder.write_envi(&format!("{root}/images/{day}.slc"), plane, "");
            bands.insert(0, format!(
                r#"<VRTRasterBand dataType="CFloat32"><Metadata domain="slc"><MDI key="Date">{day}</MDI><MDI key="Wavelength">0.05546576</MDI></Metadata><SimpleSource><SourceFilename relativeToVRT="1">images/{day}.slc</SourceFilename></SimpleSource></VRTRasterBand>"#
            ));
        }
        folder.put(&format!("{root}/slcs_base.vrt"), vrt(self.size(), &bands.concat()));
    }

    pub fn described_bands(&self, folder: &Folder, root: &str) {
        let file = folder.write_complex(
            &format!("{root}/made_20240101.tif"),
            &self.planes,
            "COMPRESS=DEFLATE",
        );
        for (band, date) in file.rasterbands().zip(&self.dates) {
            band.unwrap().set_description(&format!("VV {date}")).unwrap();
        }
    }

    pub fn listed_bands(&self, folder: &Folder, root: &str) {
        let rows = self.dates.iter().enumerate().map(|(at, date)| format!("{at};{date}\r\n"));
        folder.put("dates.csv", format!("\u{feff}band;date\r\n{};\r\n", String::from_iter(rows)));
        folder.write_complex(&format!("{root}/stack.tif"), &self.planes, "INTERLEAVE=BAND");
    }

    pub fn two_bands(&self, folder: &Folder, root: &str) {
        for (_, day, plane) in self.each() {
            let (rows, cols) = self.size();
            let part = |(band, row, col): (usize, _, _)| {
                [plane[(row, col)].re, plane[(row, col)].im][band] as i16
            };
            folder
                .write(&format!("{root}/{day}.tif"), &Array3::from_shape_fn((2, rows, cols), part));
        }
    }

    /// `name` has `{D}` for each date. It is `None` if the test must skip.
    pub fn hdf5(&self, folder: &Folder, kind: &str, name: &str, east: Option<f64>) -> Option<()> {
        let mut command = python_with("h5py", "hdf5_product.py")?;
        let dates = Vec::from_iter(self.dates.iter().map(day)).join(",");
        let (rows, cols) = self.size();
        command.arg(kind).arg(folder.prepare(name)).arg(dates);
        command.args([rows, cols].map(|it| it.to_string())).args(east.map(|it| it.to_string()));
        feed(&mut command, &Vec::from_iter(self.planes.iter().copied()));
        Some(())
    }
}
